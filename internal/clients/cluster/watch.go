package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// firstListWait is how long a reader of a mirror blocks. After that it gets an error until the list has arrived.
const firstListWait = 10 * time.Second

// Signal wakes one waiter when any of the mirrors that share it has changed.
type Signal chan struct{}

// NewSignal returns a Signal that keeps one pending wake-up.
func NewSignal() Signal { return make(Signal, 1) }

func (s Signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Mirror is a selection of objects, kept current by a watch. A dropped watch is picked up again.
type Mirror[T any] struct {
	changed Signal
	retrier *retrier
	// settled is closed after the first list, its first failure, or firstListWait.
	settled chan struct{}
	settle  func()

	mu    sync.Mutex
	items map[string]*T
	err   error
}

// Watch starts a mirror, which runs until ctx ends.
func Watch[T any](ctx context.Context, c *Client, s Selection, changed Signal) *Mirror[T] {
	m := &Mirror[T]{changed: changed, retrier: c.retrier, settled: make(chan struct{}), items: map[string]*T{}}
	m.err = fmt.Errorf("the API server has not listed the %s yet", s.Resource.Resource)
	m.settle = sync.OnceFunc(func() { close(m.settled) })
	time.AfterFunc(min(firstListWait, c.retrier.timeout), m.settle)

	_, wantsPods := any(new(T)).(*corev1.Pod)
	source, example := c.listWatch(s, wantsPods)
	reflector := cache.NewReflector(source, example, store[T]{m}, 0)

	go func() {
		defer m.settle()
		for ctx.Err() == nil {
			err := reflector.ListAndWatchWithContext(ctx)
			if err != nil {
				m.update(func() { m.err = err })
				m.settle()
			}
			if apierrors.IsForbidden(err) {
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(500 * time.Millisecond):
			}
		}
	}()
	return m
}

// Items returns the objects in the order of their names, once the first list is in.
// The error, if any, says why they may be missing or stale. A kind that is not served has no objects.
func (m *Mirror[T]) Items() ([]*T, error) {
	<-m.settled
	m.mu.Lock()
	defer m.mu.Unlock()
	items := make([]*T, 0, len(m.items))
	for _, key := range slices.Sorted(maps.Keys(m.items)) {
		items = append(items, m.items[key])
	}
	if kube.IsAbsent(m.err) {
		return nil, nil
	}
	return items, cmp.Or(m.err, m.retrier.outage())
}

func (m *Mirror[T]) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.changed.raise()
}

// Until watches a selection until done accepts it.
func Until[T any](ctx context.Context, c *Client, s Selection, done func([]*T) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := NewSignal()
	mirror := Watch[T](ctx, c, s, changed)
	for {
		items, err := mirror.Items()
		if err == nil && ctx.Err() == nil && done(items) {
			return nil
		} else if apierrors.IsForbidden(err) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // the end of an outage raises no signal
		case <-ctx.Done():
			return fmt.Errorf("waiting on %s: %w", s.Resource.Resource, context.Cause(ctx))
		}
	}
}

// store is the side of a Mirror that client-go's reflector writes to.
type store[T any] struct{ *Mirror[T] }

func (s store[T]) Add(object any) error {
	key, typed, err := convert[T](object)
	if err == nil {
		s.update(func() { s.items[key] = typed })
	}
	return err
}

func (s store[T]) Update(object any) error { return s.Add(object) }

func (s store[T]) Delete(object any) error {
	key, err := cache.MetaNamespaceKeyFunc(object)
	s.update(func() { delete(s.items, key) })
	return err
}

func (s store[T]) Replace(objects []any, _ string) error {
	items := map[string]*T{}
	for _, object := range objects {
		key, typed, err := convert[T](object)
		if err != nil {
			return err
		}
		items[key] = typed
	}
	s.update(func() { s.items, s.err = items, nil })
	s.settle()
	return nil
}

func (store[T]) Resync() error { return nil }

func convert[T any](object any) (string, *T, error) {
	if pod, isPod := object.(*corev1.Pod); isPod {
		pod.APIVersion, pod.Kind = "v1", "Pod" // protobuf leaves them out
		return cache.MetaObjectToName(pod).String(), object.(*T), nil
	}
	u := object.(*unstructured.Unstructured)
	typed, err := kube.As[T](u)
	return cache.MetaObjectToName(u).String(), typed, err
}

// listWatch also returns an object of the type that it yields. Pods are typed, since JSON costs too much for thousands.
func (c *Client) listWatch(s Selection, wantsPods bool) (*cache.ListWatch, runtime.Object) {
	selected := func(o metav1.ListOptions) metav1.ListOptions {
		o.LabelSelector, o.FieldSelector = s.Labels, s.Fields
		return o
	}
	fresh := func(o metav1.ListOptions) metav1.ListOptions {
		o.ResourceVersion = "" // never older than our own last write
		return selected(o)
	}
	if wantsPods {
		pods := c.podWatches.Pods(s.Namespace)
		return &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				return pods.List(ctx, fresh(o))
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				return pods.Watch(ctx, selected(o))
			},
		}, &corev1.Pod{}
	}
	resource := c.watches.Resource(s.Resource).Namespace(s.Namespace)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (list runtime.Object, err error) {
			err = c.atServedVersion(ctx, s.Resource, func(served schema.GroupVersionResource) (err error) {
				resource = c.watches.Resource(served).Namespace(s.Namespace)
				list, err = resource.List(ctx, fresh(o))
				return err
			})
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return resource.Watch(ctx, selected(o))
		},
	}, &unstructured.Unstructured{}
}
