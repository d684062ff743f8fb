package binder

import (
	"errors"
	"fmt"
	"reflect"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
)

// The types that the stock plugin and its binder pass to each other have only private fields. This file reaches them.
// Their names and types are checked when the scheduler starts.

// field is a private field of type T in a struct.
type field[T any] struct{ index int }

// of returns the address of the field in the struct that owner points to.
func (f field[T]) of(owner any) *T {
	return (*T)(reflect.ValueOf(owner).Elem().Field(f.index).Addr().UnsafePointer())
}

func (f *field[T]) find(owner any, name string) error {
	in := reflect.TypeOf(owner).Elem()
	found, ok := in.FieldByName(name)
	if !ok || len(found.Index) != 1 || found.Type != reflect.TypeFor[T]() {
		return fmt.Errorf("%s has no field %s of type %s; see docs/upgrading-kubernetes.md", in, name, reflect.TypeFor[T]())
	}
	f.index = found.Index[0]
	return nil
}

type privateFields struct {
	// pvCache is a field of the stock binder.
	pvCache field[volumebinding.PVAssumeCache]
	// These are fields of PodVolumeClaims.
	bound, unbound field[[]*v1.PersistentVolumeClaim]
	// These are fields of BindingInfo.
	claim  field[*v1.PersistentVolumeClaim]
	volume field[*v1.PersistentVolume]
}

func (p *privateFields) find(stock volumebinding.SchedulerVolumeBinder) error {
	claims, binding := &volumebinding.PodVolumeClaims{}, &volumebinding.BindingInfo{}
	return errors.Join(
		p.pvCache.find(stock, "pvCache"),
		p.bound.find(claims, "boundClaims"), p.unbound.find(claims, "unboundClaimsDelayBinding"),
		p.claim.find(binding, "pvc"), p.volume.find(binding, "pv"))
}

func (p *privateFields) newBinding(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) *volumebinding.BindingInfo {
	binding := &volumebinding.BindingInfo{}
	*p.claim.of(binding), *p.volume.of(binding) = claim, pv
	return binding
}
