package cluster

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Get reads one object. It returns nil, and no error, if there is none.
func Get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *Client, namespace, name string) (P, error) {
	object := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); kube.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return object, nil
}

// Live returns the cluster's copy of an object, or nil.
func (c *Client) Live(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(object.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(object), live); kube.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return live, nil
}

// Selection names some objects of one resource. An empty namespace means all.
type Selection struct {
	Resource  schema.GroupVersionResource
	Namespace string
	// Labels and Fields are selectors.
	Labels, Fields string
}

// List reads a selection into T. A resource that the cluster does not serve has no objects.
func List[T any](ctx context.Context, c *Client, s Selection) ([]*T, error) {
	var list *unstructured.UnstructuredList
	err := c.atServedVersion(ctx, s.Resource, func(resource schema.GroupVersionResource) (err error) {
		options := metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields}
		list, err = c.dynamic.Resource(resource).Namespace(s.Namespace).List(ctx, options)
		return err
	})
	if kube.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	items := make([]*T, len(list.Items))
	for i := range list.Items {
		if items[i], err = kube.As[T](&list.Items[i]); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// EachNode calls visit for every node, a page at a time.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	return each(ctx, c.typed.CoreV1().Nodes().List, "", visit)
}

// EachPod calls visit for every pod that has not finished, a page at a time.
func (c *Client) EachPod(ctx context.Context, visit func(*corev1.Pod)) error {
	return each(ctx, c.typed.CoreV1().Pods("").List, "status.phase!=Succeeded,status.phase!=Failed", visit)
}

func each[L, T runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), fields string, visit func(T),
) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	pages.PageSize = 250     // a decoded page is several times its size, and the garbage collector doubles that
	pages.PageBufferSize = 0 // the next page loads while this one is read, and no more is held
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
		visit(item.(T))
		return nil
	})
}

// Log returns the last lines that a container wrote, in its previous run if asked.
func (c *Client) Log(ctx context.Context, pod *corev1.Pod, name string, previous bool, lines int64) ([]string, error) {
	options := &corev1.PodLogOptions{
		Container: name, Previous: previous, TailLines: &lines, LimitBytes: new(int64(1 << 20)),
	}
	log, err := c.typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(string(log), func(r rune) bool { return r == '\n' }), nil
}
