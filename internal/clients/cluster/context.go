package cluster

import (
	"reflect"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// In returns the same access for another context. The flags hold locks, so only their values are copied.
func (a Access) In(context string) Access {
	flags := genericclioptions.NewConfigFlags(false)
	for field, value := range reflect.ValueOf(a.Flags).Elem().Fields() {
		if field.IsExported() {
			reflect.ValueOf(flags).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	flags.Context, a.Flags = &context, flags
	return a
}
