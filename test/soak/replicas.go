package soak

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/soak/history"
	"zonewise.dev/zonewise/test/soak/proxy"
)

// A lease that is short enough for quick failovers would be lost all the time on a busy
// machine. So it is long, and is cut to cutLease when its holder is killed or paused.
const (
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	retryPeriod   = 400 * time.Millisecond
	cutLease      = time.Second
)

var schedulerConfig = fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
podMaxBackoffSeconds: 2
leaderElection: {leaseDuration: %s, renewDeadline: %s, retryPeriod: %s}
profiles:
  - schedulerName: zonewise
    plugins:
      multiPoint:
        enabled: [{name: VolumeTopology}, {name: ZoneSpread}, {name: AttachLimit}, {name: ZoneDemand}]
        disabled: [{name: PodTopologySpread}, {name: NodeVolumeLimits}]
      postFilter:
        enabled: [{name: AttachLimit}, {name: ZoneDemand}]
    pluginConfig:
      - {name: ZoneDemand, args: {maxRequests: %d, maxRequestsPerNamespace: %d}}
`, leaseDuration, renewDeadline, retryPeriod, maxRequests, maxRequestsPerNamespace)

// replicas keeps two schedulers running, as their Deployment would. Its methods are safe for concurrent use.
type replicas struct {
	*run
	// token is a kubeconfig of the shipped ServiceAccount.
	token string
	idle  int

	mu    sync.Mutex
	alive [2]*replica
	born  int
}

type replica struct {
	*rig.Process
	name   history.Replica
	serial int
	port   *httptest.Server
	// spell is the index of its pause in the history, while pausedUntil is set.
	spell       int
	pausedUntil time.Time
}

func (r *run) startSchedulers(ctx context.Context) error {
	upstream, err := url.Parse(r.cluster.Config.Host)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(r.cluster.Config))
	if err != nil {
		return err
	}
	r.proxy = proxy.New(upstream, transport, r.log)
	s := &replicas{run: r}
	if s.token, err = r.cluster.KubeconfigFor(ctx, v1alpha1.SystemNamespace, rig.ServiceAccount); err != nil {
		return err
	}
	stock, err := r.cluster.StartScheduler(ctx, rig.Scheduler{Stock: true, Args: []string{"--feature-gates=DRADeviceTaintRules=false"}})
	if err != nil {
		return err
	}
	r.replicas = s
	r.atEnd(ctx, stock.Kill)
	r.background.Go(func() {
		for sleep(ctx, 50*time.Millisecond) == nil {
			if err := s.tend(); err != nil {
				r.abort(err)
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for i := range s.alive {
			s.bury(i)
		}
	})
	// The first leader has settled once its count of goroutines stands still.
	return rig.Eventually(ctx, func() error {
		vitals, err := s.vitals(ctx)
		if before := s.idle; err == nil && before != vitals.Goroutines {
			s.idle, err = vitals.Goroutines, errors.Join(errors.New("the leader is still starting"), sleep(ctx, retryPeriod))
		}
		return err
	})
}

// tend resumes the paused replicas whose time is up, and replaces those that have ended.
func (s *replicas) tend() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, r := range s.alive {
		if r != nil && !r.pausedUntil.IsZero() && time.Now().After(r.pausedUntil) {
			r.pausedUntil = time.Time{}
			s.log.Edit(func(h *history.History) { h.Spells[r.spell].To = time.Now() })
			_ = r.Signal(syscall.SIGCONT) // It may have ended just before its pause.
		}
		if r != nil {
			status, exited := r.Exited()
			if !exited {
				continue
			}
			if output := r.Output(); crash.MatchString(output) {
				return fmt.Errorf("%s crashed:\n%.4000s", r.name, output[crash.FindStringIndex(output)[0]:])
			}
			s.log.Note(history.Phase, fmt.Sprintf("%s exited with status %d: %s", r.name, status, r.Tail(1)))
			s.bury(i)
		}
		if s.alive[i], err = s.start(); err != nil {
			return err
		}
	}
	return nil
}

var crash = regexp.MustCompile(`(?m)^panic: |^fatal error: |Observed a panic`)

func (s *replicas) start() (*replica, error) {
	s.born++
	r := &replica{name: history.Replica("zonewise-" + strconv.Itoa(s.born)), serial: s.born}
	r.port = s.proxy.Serve(r.name)
	config, err := clientcmd.LoadFromFile(s.token)
	if err == nil {
		for _, cluster := range config.Clusters {
			cluster.Server = r.port.URL
			cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.port.Certificate().Raw})
		}
		path := s.token + "-" + string(r.name)
		if err = clientcmd.WriteToFile(*config, path); err == nil {
			r.Process, err = s.spawn(path)
		}
	}
	if err != nil {
		r.port.Close()
		return nil, err
	}
	s.log.Note(history.Phase, fmt.Sprintf("%s started, and logs to %s", r.name, filepath.Base(r.Log)))
	return r, nil
}

func (s *replicas) spawn(kubeconfig string) (*rig.Process, error) {
	port, err := rig.FreePort()
	if err == nil {
		err = os.WriteFile(kubeconfig+".yaml", fmt.Appendf(nil, "%sclientConnection: {kubeconfig: %q, qps: 500, burst: 1000}\n", schedulerConfig, kubeconfig), 0o600)
	}
	if err != nil {
		return nil, err
	}
	p, err := s.cluster.Spawn(cmp.Or(s.Scheduler, s.cluster.Bin("zonewise-scheduler")), s.world.aws.Env(),
		"--config="+kubeconfig+".yaml", "--v=2", "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port),
		"--authorization-always-allow-paths=/readyz,/metrics,/debug/pprof/*")
	if err == nil {
		p.URL = "https://127.0.0.1:" + strconv.Itoa(port)
	}
	return p, err
}

// bury ends a replica, if there is one. The caller holds the lock.
func (s *replicas) bury(i int) {
	r := s.alive[i]
	if r == nil {
		return
	}
	s.alive[i] = nil
	s.log.Edit(func(h *history.History) {
		h.Spells = append(h.Spells, history.Spell{Replica: r.name, From: time.Now()})
	})
	r.Kill()
	s.background.Go(r.port.Close)
}

// leader returns the index of the youngest replica that runs and has won the lease, or -1. The caller holds the lock.
func (s *replicas) leader() int {
	leader := -1
	for i, r := range s.alive {
		if r != nil && r.pausedUntil.IsZero() && r.hasLed() && (leader < 0 || r.serial > s.alive[leader].serial) {
			leader = i
		}
	}
	return leader
}

// kill sends SIGKILL to the leader, and returns its name.
func (s *replicas) kill(ctx context.Context) (history.Replica, error) {
	return s.strike(ctx, s.bury)
}

// pause stops the leader for a while, and returns its name.
func (s *replicas) pause(ctx context.Context, d time.Duration) (history.Replica, error) {
	return s.strike(ctx, func(i int) {
		r := s.alive[i]
		r.pausedUntil = time.Now().Add(d)
		s.log.Edit(func(h *history.History) {
			r.spell = len(h.Spells)
			h.Spells = append(h.Spells, history.Spell{Replica: r.name, From: time.Now()})
		})
		_ = r.Signal(syscall.SIGSTOP) // If it has just ended, tend replaces it.
	})
}

// strike waits for a leader, so that a fault meant for one is never spent on none.
func (s *replicas) strike(ctx context.Context, hit func(int)) (name history.Replica, err error) {
	err = rig.Eventually(ctx, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		i := s.leader()
		if i < 0 {
			return errNoLeader
		}
		name = s.alive[i].name
		hit(i)
		return nil
	})
	if err != nil {
		return "", err
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.SystemNamespace, Name: v1alpha1.SchedulerName}}
	return name, s.patch(ctx, lease, `{"spec":{"leaseDurationSeconds":%d}}`, cutLease/time.Second)
}

var errNoLeader = errors.New("no replica leads")

func (r *replica) hasLed() bool { return strings.Contains(r.Output(), "Successfully acquired lease") }
