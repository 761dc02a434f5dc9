package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// Webhook is a mutating admission webhook that fails closed. It sees the creates and updates of one resource.
type Webhook struct {
	// Name needs at least three segments, such as policy.example.com.
	Name            string
	Group, Resource string
	// Review returns the changes to the object. On an error the webhook answers 503, as if it were down.
	Review func(*admissionv1.AdmissionRequest) ([]PatchOperation, error)
}

// PatchOperation is one operation of a JSON patch.
type PatchOperation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// setField returns the operation that adds or replaces a field.
func setField[T any](path string, value T) (PatchOperation, error) {
	encoded, err := json.Marshal(value)
	return PatchOperation{Op: "add", Path: path, Value: encoded}, err
}

// markerResource is one that nothing else creates. A dry run of it shows that the API server calls a new webhook.
const markerResource = "podtemplates"

// AddWebhook serves a webhook on loopback, and returns once the API server calls it.
// It must not be called at the same time as itself or Close.
func (c *Cluster) AddWebhook(ctx context.Context, hook Webhook) error {
	var called atomic.Bool
	server, err := loopback.Serve(c.cert, hook.handler(&called))
	if err != nil {
		return err
	}
	c.stops = append(c.stops, server.Close)
	rule := func(group, resource string) registrationv1.RuleWithOperations {
		return registrationv1.RuleWithOperations{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource},
			},
		}
	}
	err = c.Client.Create(ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: hook.Name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: hook.Name,
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: new("https://" + loopback.Addr(server.Port)), CABundle: c.cert.PEM,
			},
			Rules: []registrationv1.RuleWithOperations{rule(hook.Group, hook.Resource), rule("", markerResource)},

			FailurePolicy:           new(registrationv1.Fail),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	})
	if err != nil {
		return fmt.Errorf("register webhook %s: %w", hook.Name, err)
	}
	isCalled := func(ctx context.Context) (bool, error) {
		marker := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: "marker", Namespace: metav1.NamespaceSystem}}
		_ = c.Client.Create(ctx, marker, client.DryRunAll) // It is invalid, but admission comes before validation.
		return called.Load(), nil
	}
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, isCalled); err != nil {
		return fmt.Errorf("wait for the API server to call webhook %s: %w", hook.Name, err)
	}
	return nil
}

func (hook Webhook) handler(called *atomic.Bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "the body is no AdmissionReview", http.StatusBadRequest)
			return
		}
		called.Store(true)
		response, err := hook.respond(review.Request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		review.Request, review.Response = nil, response
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // It fails only if the API server has gone.
	}
}

func (hook Webhook) respond(request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Resource.Resource == markerResource {
		return response, nil
	}
	operations, err := hook.Review(request)
	if err != nil || len(operations) == 0 {
		return response, err
	}
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	response.Patch, err = json.Marshal(operations)
	return response, err
}
