package rig

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
)

// ServiceAccount is the one that the manifests ship.
const ServiceAccount = "zonewise"

const schedulerProgram = "zonewise-scheduler"

// Scheduler says how to run a scheduler. The zero value is zonewise as an
// administrator, with its default profile, no leader election and no port.
type Scheduler struct {
	// Stock runs kube-scheduler.
	Stock bool
	// Program is the path of another scheduler to run.
	Program string
	// ServiceAccount runs it with a token of the shipped ServiceAccount. The cluster needs Install: Manifests.
	ServiceAccount bool
	// Kubeconfig is the path of other credentials, or of another way to the API server.
	Kubeconfig string
	// Config is the text of a KubeSchedulerConfiguration. Its clientConnection.kubeconfig is filled in.
	Config string
	// LeaderElect leaves leader election on.
	LeaderElect bool
	// Serve opens a secure port on loopback, for Process.Get.
	Serve bool
	// Args come last, so they override the rig's flags.
	Args []string
	// Env holds NAME=value entries. Nothing but PATH is inherited.
	Env []string
}

// StartScheduler starts a scheduler, and does not wait for it to be ready.
func (c *Cluster) StartScheduler(ctx context.Context, s Scheduler) (p *Process, err error) {
	kubeconfig := cmp.Or(s.Kubeconfig, c.Kubeconfig)
	if s.ServiceAccount {
		if kubeconfig, err = c.KubeconfigFor(ctx, v1alpha1.SystemNamespace, ServiceAccount); err != nil {
			return nil, err
		}
	}
	args := []string{"--kubeconfig=" + kubeconfig}
	if s.Config != "" {
		path, err := c.writeConfig(s.Config, kubeconfig)
		if err != nil {
			return nil, err
		}
		args = []string{"--config=" + path}
	}
	if !s.LeaderElect {
		args = append(args, "--leader-elect=false")
	}
	port := 0
	if s.Serve {
		if port, err = FreePort(); err != nil {
			return nil, err
		}
		args = append(args, "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig,
			"--authorization-always-allow-paths=/healthz,/livez,/readyz,/metrics,/configz,/debug/pprof/*")
	}
	args = append(args, "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port))

	program := schedulerProgram
	if s.Stock {
		program = "kube-scheduler"
	}
	if p, err = c.Spawn(cmp.Or(s.Program, c.Bin(program)), s.Env, append(args, s.Args...)...); err == nil && s.Serve {
		p.URL = "https://127.0.0.1:" + strconv.Itoa(port)
	}
	return p, err
}

// writeConfig edits the configuration untyped, so that a test's misspelt field reaches the scheduler.
func (c *Cluster) writeConfig(text, kubeconfig string) (string, error) {
	var config unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &config.Object); err != nil {
		return "", fmt.Errorf("reading Scheduler.Config: %w", err)
	}
	if err := unstructured.SetNestedField(config.Object, kubeconfig, "clientConnection", "kubeconfig"); err != nil {
		return "", err
	}
	edited, err := yaml.Marshal(config.Object)
	if err != nil {
		return "", err
	}
	return c.writeFile("config-*.yaml", edited)
}

func (c *Cluster) writeFile(pattern string, content []byte) (string, error) {
	file, err := os.CreateTemp(c.Dir, pattern)
	if err != nil {
		return "", err
	}
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Close())
}

// KubeconfigFor returns the path of a kubeconfig with a token of a ServiceAccount that exists.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, serviceAccount string) (string, error) {
	const lifetime = 30 * 24 * time.Hour // A sandbox may be left running.
	token, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, serviceAccount, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for %s/%s: %w", namespace, serviceAccount, err)
	}
	content, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "rig",
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token.Status.Token}},
	})
	if err != nil {
		return "", err
	}
	return c.writeFile("kubeconfig-*", content)
}

// FreePort returns a loopback port that was free a moment ago. It is below the ports that the
// kernel gives to outgoing connections, one of which could otherwise take it before its server listens.
func FreePort() (port int, err error) {
	for range 100 {
		port = 20000 + rand.IntN(10000)
		var listener *net.TCPListener
		if listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// Get fetches a path, such as /metrics or /readyz, from a scheduler started with Serve. Any status but 200 is an error.
func (p *Process) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+path, http.NoBody)
	if err != nil {
		return "", err
	}
	// The scheduler signs its own certificate, in memory.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, reply.Status, body)
	}
	return string(body), errors.Join(err, reply.Body.Close())
}
