package snapshot

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// File is YAML or JSON to read.
type File struct {
	// Name identifies the file in error messages.
	Name string
	io.Reader
}

// visitor is called with each object as JSON. The TypeMeta is the object's own or, if it has
// none, the one implied by the list that holds it.
type visitor func(of metav1.TypeMeta, object []byte) error

var errNoObject = errors.New("this is not a Kubernetes object with an apiVersion and a kind")

// jsonStart matches the start of a JSON file. It requires a quoted key, to tell JSON from YAML in flow style.
var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

// eachObject visits the objects of a file one at a time. It never parses a whole List at
// once, which for a large cluster would take many gigabytes.
func eachObject(file File, visit visitor) error {
	stream := bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	start, err := stream.Peek(stream.Size())
	switch {
	case err != nil && !errors.Is(err, io.EOF):
	case jsonStart.Match(start):
		err = visit.inJSON(stream)
	default:
		err = visit.inYAML(stream)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

func (visit visitor) inJSON(stream io.Reader) error {
	for decoder := json.NewDecoder(stream); ; {
		start, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		switch {
		case err != nil:
		case start == json.Delim('{'):
			err = visit.inFields(decoder)
		case start == json.Delim('['):
			err = visit.inElements(decoder, metav1.TypeMeta{})
		default:
			err = errNoObject
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("it ends in the middle of an object: save it again")
		}
		if err != nil {
			return fmt.Errorf("after byte %d: %w", decoder.InputOffset(), err)
		}
	}
}

// inFields reads the rest of an object whose opening brace has been read. If the object is a
// list, it visits the items instead of the object.
func (visit visitor) inFields(decoder *json.Decoder) error {
	fields, isList := map[string]json.RawMessage{}, false
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if key == "items" {
			isList, err = true, visit.inItems(decoder, fields)
		} else {
			var value json.RawMessage
			err = decoder.Decode(&value)
			fields[fmt.Sprint(key)] = value
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil || isList {
		return err
	}
	object, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	return visit.inValue(object, metav1.TypeMeta{})
}

// inItems reads a list's items. In a list straight from the API server, such as a PodList,
// the items have no kind, so it is derived from the list's.
func (visit visitor) inItems(decoder *json.Decoder, list map[string]json.RawMessage) error {
	implied := itemType(metav1.TypeMeta{APIVersion: string(bytes.Trim(list["apiVersion"], `"`)), Kind: string(bytes.Trim(list["kind"], `"`))})
	switch start, err := decoder.Token(); {
	case err != nil, start == nil:
		return err
	case start != json.Delim('['):
		return errors.New("items is not a list")
	default:
		return visit.inElements(decoder, implied)
	}
}

// inElements reads the rest of an array whose opening bracket has been read.
func (visit visitor) inElements(decoder *json.Decoder, implied metav1.TypeMeta) error {
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := visit.inValue(item, implied); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// inValue reads a value that is in memory: an object, a List, an array of those, or null.
func (visit visitor) inValue(value []byte, implied metav1.TypeMeta) error {
	var head struct {
		metav1.TypeMeta
		Items json.RawMessage `json:"items"`
	}
	switch {
	case string(value) == "null":
		return nil
	case bytes.HasPrefix(value, []byte("[")):
		var items []json.RawMessage
		err := json.Unmarshal(value, &items)
		for i := 0; err == nil && i < len(items); i++ {
			err = visit.inValue(items[i], implied)
		}
		return err
	case json.Unmarshal(value, &head) != nil:
		return errNoObject
	case head.Kind == "":
		head.TypeMeta = implied
	}
	switch {
	case strings.HasSuffix(head.Kind, "List") && head.Items != nil:
		return visit.inValue(head.Items, itemType(head.TypeMeta))
	case head.Kind == "" || head.APIVersion == "":
		return errNoObject
	default:
		return visit(head.TypeMeta, value)
	}
}

func itemType(list metav1.TypeMeta) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
}
