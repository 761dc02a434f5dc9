package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// awaitEnvironment returns the container's environment variables once their Secrets and ConfigMaps exist.
// It returns false if ctx ends first.
func (p *pod) awaitEnvironment(ctx context.Context) (map[string]string, bool) {
	for {
		env, err := p.environment(ctx)
		if err == nil {
			return env, true
		}
		p.warn(ctx, "Failed", "Error: "+err.Error())
		p.report(ctx, waiting("CreateContainerConfigError", err.Error()), false)
		if !sleep(ctx, 10*time.Second) {
			return nil, false
		}
	}
}

// environment resolves the container's environment variables. Secrets and ConfigMaps are read only with a Pace.
func (p *pod) environment(ctx context.Context) (map[string]string, error) {
	container := p.object.Spec.Containers[0]
	env := map[string]string{}
	if p.kubelet.pace != nil {
		for _, source := range container.EnvFrom {
			data, err := p.dataOf(ctx, source)
			if err != nil {
				return nil, err
			}
			for key, value := range data {
				env[source.Prefix+key] = value
			}
		}
	}
	for _, variable := range container.Env {
		source, key, isStored := storedValue(variable)
		if !isStored || p.kubelet.pace == nil {
			env[variable.Name] = p.valueOf(variable)
			continue
		}
		data, err := p.dataOf(ctx, source)
		if err != nil {
			return nil, err
		}
		if value, found := data[key]; found {
			env[variable.Name] = value
		} else if kind, name, optional := describe(source); !optional {
			return nil, fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, p.object.Namespace, name)
		}
	}
	return env, nil
}

// storedValue returns the Secret or ConfigMap, and the key in it, from which an environment variable comes.
func storedValue(variable corev1.EnvVar) (source corev1.EnvFromSource, key string, isStored bool) {
	switch from := variable.ValueFrom; {
	case from != nil && from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		source.SecretRef = &corev1.SecretEnvSource{
			LocalObjectReference: ref.LocalObjectReference, Optional: ref.Optional,
		}
		return source, ref.Key, true
	case from != nil && from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		source.ConfigMapRef = &corev1.ConfigMapEnvSource{
			LocalObjectReference: ref.LocalObjectReference, Optional: ref.Optional,
		}
		return source, ref.Key, true
	default:
		return source, "", false
	}
}

func describe(source corev1.EnvFromSource) (kind, name string, optional bool) {
	if ref := source.SecretRef; ref != nil {
		return "Secret", ref.Name, ref.Optional != nil && *ref.Optional
	}
	ref := source.ConfigMapRef
	return "ConfigMap", ref.Name, ref.Optional != nil && *ref.Optional
}

// dataOf returns the entries of a Secret or ConfigMap. An optional one that does not exist has none.
func (p *pod) dataOf(ctx context.Context, source corev1.EnvFromSource) (map[string]string, error) {
	core := p.kubelet.cluster.Clientset.CoreV1()
	_, name, optional := describe(source)
	explain := func(kind string, err error) error {
		switch {
		case !apierrors.IsNotFound(err):
			return err
		case optional:
			return nil
		default:
			return fmt.Errorf("%s %q not found", kind, name)
		}
	}
	if source.SecretRef == nil {
		configMap, err := core.ConfigMaps(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, explain("configmap", err)
		}
		return configMap.Data, nil
	}
	secret, err := core.Secrets(p.object.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, explain("secret", err)
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

// valueOf resolves the kinds of reference that Flux's manifests use.
func (p *pod) valueOf(variable corev1.EnvVar) string {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
		return p.object.Namespace
	case from.ResourceFieldRef != nil && from.ResourceFieldRef.Resource == "limits.memory":
		if limit := p.object.Spec.Containers[0].Resources.Limits.Memory(); !limit.IsZero() {
			return strconv.FormatInt(limit.Value(), 10)
		}
	}
	return ""
}

// assignments returns environment variables as NAME=value, and as the pairs that expand $(NAME).
func assignments(variables map[string]string) (env, references []string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
		references = append(references, "$("+name+")", variables[name])
	}
	return env, references
}
