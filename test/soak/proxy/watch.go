package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	watchapi "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// A watch is the body of a watch's reply, read one event at a time.
type watch struct {
	*exchange
	events streaming.Decoder
	format runtime.SerializerInfo
	// ready is what has been let through and not yet read.
	ready bytes.Buffer
	// initial is set while a streamed list goes by, whose objects come in no order.
	initial          bool
	dropped, expired atomic.Bool
}

func (e *exchange) relay(reply *http.Response) io.ReadCloser {
	mediaType, _, _ := strings.Cut(reply.Header.Get("Content-Type"), ";")
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	w := &watch{
		exchange: e, format: format, initial: reply.Request.URL.Query().Get("sendInitialEvents") == "true",
		events: streaming.NewDecoder(format.StreamSerializer.NewFrameReader(reply.Body), format.StreamSerializer),
	}
	e.locked(func() { e.watches[w] = struct{}{} })
	return w
}

func (w *watch) drop(expire bool) {
	w.expired.Store(expire)
	w.dropped.Store(true)
	_ = w.events.Close() // This only wakes Read.
}

func (w *watch) Close() error {
	w.locked(func() { delete(w.watches, w) })
	return w.events.Close()
}

func (w *watch) Read(p []byte) (int, error) {
	if w.ready.Len() == 0 {
		event, err := w.next()
		if err != nil {
			return 0, err
		}
		stream := w.format.StreamSerializer
		if err := streaming.NewEncoder(stream.NewFrameWriter(&w.ready), stream).Encode(event); err != nil {
			return 0, err
		}
	}
	return w.ready.Read(p)
}

// next returns the next event once it may pass, and records its delivery.
func (w *watch) next() (*metav1.WatchEvent, error) {
	event := new(metav1.WatchEvent)
	_, _, err := w.events.Decode(nil, event)
	if err == nil {
		w.awaitDelay()
	}
	switch {
	case w.expired.Swap(false):
		raw, err := runtime.Encode(w.format.Serializer, failure(http.StatusGone, metav1.StatusReasonExpired))
		return &metav1.WatchEvent{Type: string(watchapi.Error), Object: runtime.RawExtension{Raw: raw}}, err
	case w.dropped.Load():
		return nil, errors.New("the watch is dropped")
	case err != nil || event.Type == string(watchapi.Error):
		return event, err
	}
	meta, err := metaOf(event.Object.Raw)
	if err != nil {
		return nil, err
	}
	if w.initial = w.initial && meta.Annotations[metav1.InitialEventsAnnotationKey] != "true"; !w.initial {
		w.deliver(revisionOf(meta.ResourceVersion))
	}
	return event, nil
}

func (w *watch) awaitDelay() {
	for first := true; !w.dropped.Load(); first = false {
		delayed := false
		w.locked(func() {
			if delayed = time.Now().Before(w.delayedUntil[w.resource]); delayed && first {
				w.hits.Delayed++
			}
		})
		if !delayed {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}
