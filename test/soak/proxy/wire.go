package proxy

import (
	"bytes"
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"zonewise.dev/zonewise/test/soak/history"
)

// protobufMagic starts an object in Kubernetes' protobuf encoding. Any other is JSON.
var protobufMagic = []byte("k8s\x00")

type message interface{ Unmarshal([]byte) error }

// decode reads those fields of an object or a list that the target has. Every kind keeps its metadata in the same place.
func decode(raw []byte, into message) error {
	wrapped, isProtobuf := bytes.CutPrefix(raw, protobufMagic)
	if !isProtobuf {
		return json.Unmarshal(raw, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(wrapped); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

func metaOf(raw []byte) (*metav1.ObjectMeta, error) {
	var object metav1.PartialObjectMetadata
	return &object.ObjectMeta, decode(raw, &object)
}

func listMetaOf(raw []byte) (*metav1.ListMeta, error) {
	var list metav1.PartialObjectMetadataList
	return &list.ListMeta, decode(raw, &list)
}

// revisionOf is zero for an object that has no resourceVersion.
func revisionOf(resourceVersion string) history.Revision {
	revision, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return history.Revision(revision)
}
