package soak

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"zonewise.dev/zonewise/test/soak/history"
)

// stored are the resources by their keys' prefixes in etcd.
var stored = map[string]history.Resource{
	"pods": history.Pods, "minions": history.Nodes, "namespaces": history.Namespaces, "events": history.Events,
	"persistentvolumeclaims": history.Claims, "persistentvolumes": history.Volumes, "storageclasses": history.Classes,
	"csinodes": history.CSINodes, "volumeattachments": history.Attachments,
	"statefulsets": history.StatefulSets, "deployments": history.Deployments,
	"zonewise.dev/nodegroups": history.NodeGroups, "zonewise.dev/volumelimits": history.VolumeLimits,
}

// record copies every write into the history. It reads etcd, since a watch on the API server has a gap when that restarts.
func (r *run) record(ctx context.Context) error {
	const root = "/registry/"
	address, err := r.etcdURL(ctx)
	if err != nil {
		return err
	}
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{address}})
	if err != nil {
		return err
	}
	r.atEnd(ctx, func() {
		// Events are most of what a seed leaves. If this fails, the reset deletes them, one by one.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, _ = etcd.Delete(ctx, root+"events/", clientv3.WithPrefix())
		_ = etcd.Close()
	})
	now, err := etcd.Get(ctx, root)
	if err != nil {
		return err
	}
	decoder := serializer.NewCodecFactory(r.cluster.Client.Scheme()).UniversalDeserializer()
	changes := etcd.Watch(ctx, root, clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(now.Header.Revision+1))
	r.background.Go(func() {
		for batch := range changes {
			for _, event := range batch.Events {
				if err := r.recordWrite(decoder, strings.TrimPrefix(string(event.Kv.Key), root), event); err != nil {
					r.abort(fmt.Errorf("recording %s: %w", event.Kv.Key, err))
				}
			}
		}
		r.abort(errors.New("the watch on etcd has ended"))
	})
	return nil
}

// etcdURL reads the address from the API server's own flags.
func (r *run) etcdURL(ctx context.Context) (string, error) {
	flags, err := r.cluster.Kube.Discovery().RESTClient().Get().AbsPath("/flagz").SetHeader("Accept", "text/plain").DoRaw(ctx)
	match := regexp.MustCompile(`(?m)^etcd-servers[^-].*(http://127\.0\.0\.1:\d+)`).FindSubmatch(flags)
	if match == nil {
		return "", errors.Join(errors.New("the API server's /flagz names no etcd on loopback"), err)
	}
	return string(match[1]), nil
}

func (r *run) recordWrite(decoder runtime.Decoder, key string, event *clientv3.Event) error {
	for prefix, resource := range stored {
		if !strings.HasPrefix(key, prefix+"/") {
			continue
		}
		w := history.Write{At: time.Now(), Revision: history.Revision(event.Kv.ModRevision), Resource: resource, Deleted: event.Type == clientv3.EventTypeDelete}
		value := event.Kv.Value
		if w.Deleted {
			value = event.PrevKv.Value
		}
		object, err := runtime.Decode(decoder, value)
		if err != nil {
			return err
		}
		w.Object = object.(metav1.Object)
		w.Object.SetManagedFields(nil)
		w.Object.SetResourceVersion(strconv.FormatInt(event.Kv.ModRevision, 10))
		r.log.Edit(func(h *history.History) { h.Writes = append(h.Writes, w) })
	}
	return nil
}
