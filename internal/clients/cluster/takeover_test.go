package cluster

import (
	"context"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

func TestDeleteInstanceWithNoOperatorAndSlowRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kind := schema.GroupVersionKind{Group: "fluxcd.controlplane.io", Version: "v1", Kind: "FluxInstance"}
		instance := kube.New(kind, "flux-system", "flux")
		instance.SetFinalizers([]string{"fluxcd.controlplane.io/finalizer"})
		limiter := flowcontrol.NewTokenBucketRateLimiter(0.3, 1)
		limited := interceptor.Funcs{Get: func(
			ctx context.Context, api client.WithWatch, key client.ObjectKey, into client.Object, _ ...client.GetOption,
		) error {
			if err := limiter.Wait(ctx); err != nil {
				return err
			}
			return api.Get(ctx, key, into)
		}}
		c := &Client{Client: fake.NewClientBuilder().WithObjects(instance).WithInterceptorFuncs(limited).Build()}

		if err := c.DeleteInstance(t.Context(), instance); err != nil {
			t.Fatal(err)
		}
		if left, err := c.Live(t.Context(), instance); left != nil || err != nil {
			t.Errorf("want the FluxInstance to be gone, got %v, %v", left, err)
		}
	})
}
