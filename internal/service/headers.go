package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/retry"
)

// secretLifetime is how soon a rotated secret is picked up at the latest.
const secretLifetime = 5 * time.Minute

// Secrets returns the text of a secret in Secrets Manager.
type Secrets func(ctx context.Context, id string) (string, error)

// headers resolves the references in header values, and keeps their values out of messages.
// It changes only between batches.
type headers struct {
	templates map[string]string
	secrets   Secrets

	resolved   map[string]string
	resolvedAt time.Time
	redactor   *strings.Replacer
}

func newHeaders(templates map[string]string, secrets Secrets) (*headers, error) {
	for name, template := range templates {
		for _, reference := range pipeline.HeaderReference.FindAllStringSubmatch(template, -1) {
			if reference[1] == "env" && os.Getenv(reference[2]) == "" {
				return nil, fmt.Errorf("the service's header %s needs the environment variable %s, which is not set", name, reference[2])
			}
		}
	}
	return &headers{templates: templates, secrets: secrets}, nil
}

func (h *headers) expire() { h.resolvedAt = time.Time{} }

func (h *headers) refresh(ctx context.Context) error {
	if time.Since(h.resolvedAt) < secretLifetime {
		return nil
	}
	resolved := map[string]string{}
	var hidden []string
	for name, template := range h.templates {
		var pairs []string
		for _, reference := range pipeline.HeaderReference.FindAllStringSubmatch(template, -1) {
			value, err := h.lookUp(ctx, reference[1], reference[2], reference[3])
			if err != nil {
				return fmt.Errorf("the service's header %s: %w", name, err)
			}
			pairs, hidden = append(pairs, reference[0], value), append(hidden, spellings(value)...)
		}
		resolved[name] = strings.NewReplacer(pairs...).Replace(template)
		if strings.ContainsFunc(resolved[name], unicode.IsControl) {
			return retry.Fault(fmt.Errorf("the service's header %s holds a control character", name), "remove it from the header's value")
		}
	}
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range hidden {
		pairs = append(pairs, value, "[redacted]")
	}
	h.resolved, h.resolvedAt, h.redactor = resolved, time.Now(), strings.NewReplacer(pairs...)
	return nil
}

func (h *headers) lookUp(ctx context.Context, source, id, key string) (string, error) {
	if source == "env" {
		return strings.TrimSpace(os.Getenv(id)), nil
	}
	text, err := h.secrets(ctx, id)
	if err != nil {
		return "", err
	}
	if key != "" {
		var members map[string]any
		_ = json.Unmarshal([]byte(text), &members) // Its error would quote the secret; the check below covers it.
		text, _ = members[key].(string)
	}
	if text = strings.TrimSpace(text); text == "" {
		return "", retry.Fault(fmt.Errorf("secret %s has no text, or none under the key %q", id, key), "store the value as a string, or as a JSON object with that key")
	}
	return text, nil
}

// spellings are the forms in which a service may echo a value: whole or without its scheme, and escaped.
func spellings(value string) (forms []string) {
	for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		quoted, _ := json.Marshal(secret)
		if secret != "" {
			forms = append(forms, secret, string(quoted[1:len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`), url.QueryEscape(secret))
		}
	}
	return forms
}

func (h *headers) apply(header http.Header) {
	for name, value := range h.resolved {
		header.Set(name, value)
	}
}

func (h *headers) redact(text string) string { return h.redactor.Replace(text) }
