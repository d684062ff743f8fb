package story

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/autoscaler"
	"zonewise.dev/zonewise/test/sim/aws"
)

// Stage is a story being played by one side.
type Stage struct {
	Cluster *rig.Cluster
	World   *sim.World

	story     *Story
	side      Side
	model     *autoscaler.Model
	aws       *aws.Server
	scheduler *rig.Process
}

// StartAWS starts a model of Auto Scaling whose launches boot in the cloud's group of the same name.
func StartAWS(cloud *sim.Cloud, failed func(error)) *aws.Server {
	return aws.Start(func(instance aws.Instance) {
		if _, err := cloud.LaunchAs(instance.ID, instance.Group, instance.Zone); err != nil {
			failed(err)
		}
	})
}

// Scheduler says how a side's scheduler runs: zonewise as it is installed, and stock as an administrator.
func Scheduler(stock bool, aws *aws.Server) rig.Scheduler {
	if stock {
		// With the gate on, stock waits for ever on an API server older than itself.
		return rig.Scheduler{Stock: true, Serve: true, Args: []string{"--feature-gates=DRADeviceTaintRules=false"}}
	}
	return rig.Scheduler{ServiceAccount: true, LeaderElect: true, Serve: true, Env: aws.Env()}
}

// set brings about all that precedes the first act. A failure in the background goes to abort.
func (s *Stage) set(ctx context.Context, abort func(error)) (err error) {
	if s.World, err = sim.Start(ctx, s.Cluster.Kube); err != nil {
		return err
	}
	s.aws = StartAWS(s.World.Cloud, abort)
	if s.scheduler, err = s.Cluster.StartScheduler(ctx, Scheduler(s.side == Stock, s.aws)); err != nil {
		return err
	}
	for i := range s.story.Pools {
		if err := s.addPool(ctx, &s.story.Pools[i]); err != nil {
			return err
		}
	}
	if s.model, err = autoscaler.New(ctx, s.Cluster.Kube, s.World.Cloud); err != nil {
		return err
	}
	if err := s.Create(ctx, rig.Namespace(bystanders, nil), rig.Driver(rig.EBS), rig.Class(rig.DefaultClass)); err != nil {
		return err
	}
	if err := s.await(ctx, func() error {
		_, err := s.scheduler.Get(ctx, "/readyz")
		return errors.Join(err, s.cloudAtRest())
	}); err != nil || s.story.Props == nil {
		return err
	}
	return s.Create(ctx, s.story.Props()...)
}

func (s *Stage) addPool(ctx context.Context, pool *Pool) error {
	for _, group := range pool.Groups() {
		s.World.Cloud.SetGroup(group)
		s.aws.SetGroup(aws.Group{Name: group.Name, Zones: group.Zones, MaxSize: sim.DefaultMaxSize})
	}
	for _, zone := range pool.Seeds {
		s.aws.AddInstance(pool.groupIn(zone), zone)
		if _, err := s.World.Cloud.Seed(pool.groupIn(zone), zone); err != nil {
			return err
		}
	}
	if s.side == Stock {
		return nil
	}
	return s.Create(ctx, pool.nodeGroup(v1alpha1.Method(s.side)))
}

// strike leaves the cluster as the story found it.
func (s *Stage) strike(ctx context.Context) error {
	if s.scheduler != nil {
		s.scheduler.Kill()
	}
	if s.World != nil {
		s.aws.Close()
		s.World.Stop()
	}
	return s.Cluster.Reset(ctx)
}

// Create creates copies of the fixtures' objects, with their pods given to the side's scheduler.
func (s *Stage) Create(ctx context.Context, fixtures ...rig.Fixture) error {
	var copies rig.Raw
	for _, fixture := range fixtures {
		for _, object := range fixture.Objects() {
			object = object.DeepCopyObject().(client.Object)
			copies = append(copies, object)
			if s.side != Stock {
				continue
			}
			switch object := object.(type) {
			case *v1.Pod:
				object.Spec.SchedulerName = v1.DefaultSchedulerName
			case *appsv1.StatefulSet:
				object.Spec.Template.Spec.SchedulerName = v1.DefaultSchedulerName
			}
		}
	}
	return s.Cluster.Create(ctx, copies)
}

// await waits for a condition, but not once the scheduler has gone.
func (s *Stage) await(ctx context.Context, condition rig.Condition) error {
	return rig.Eventually(ctx, func() error {
		if status, exited := s.scheduler.Exited(); exited {
			return rig.Final(fmt.Errorf("the scheduler exited with status %d", status))
		}
		return condition()
	})
}

func (s *Stage) cloudAtRest() error {
	if s.World.Cloud.Busy() {
		return errors.Join(errors.New("a node is still coming or going"), s.World.Err())
	}
	return nil
}
