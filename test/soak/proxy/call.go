package proxy

import (
	"encoding/json"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/test/soak/history"
)

// recorded are the resources whose writes the history holds as calls.
var recorded = sets.New(history.Pods, history.Claims, history.Nodes, history.NodeGroups)

func (e *exchange) recordCall(r *http.Request) error {
	call := history.Call{
		At: time.Now(), Replica: e.replica, Method: r.Method, Resource: e.resource,
		Subresource: e.info.Subresource, Namespace: e.info.Namespace, Name: e.info.Name,
	}
	body, err := readBack(&r.Body)
	if err != nil {
		return err
	}
	// Other bodies, such as a NodeGroup or the options of a deletion, say nothing that the path and the store do not.
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	switch object := object.(type) {
	case *v1.Binding:
		call.UID, call.Node = object.UID, object.Target.Name
	case *v1.PersistentVolumeClaim:
		call.UID, call.Node = object.UID, object.Annotations[volume.AnnSelectedNode]
	case *v1.Pod:
		call.Name = object.Name
	}
	if patch := new(v1.Pod); r.Method == http.MethodPatch && e.resource == history.Pods && json.Unmarshal(body, patch) == nil {
		call.UID, call.Node = patch.UID, patch.Status.NominatedNodeName
	}
	e.log.Edit(func(h *history.History) {
		e.call = len(h.Calls)
		h.Calls = append(h.Calls, call)
	})
	return nil
}

func (e *exchange) finishCall(status int, revision history.Revision, lost bool) {
	if e.call < 0 {
		return
	}
	e.log.Edit(func(h *history.History) {
		call := &h.Calls[e.call]
		call.Done, call.Status, call.Revision, call.Lost = time.Now(), status, revision, lost
	})
}
