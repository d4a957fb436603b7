package function

import (
	"archive/zip"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/deployment"
)

// Deployed is a function with its mapping, as Lambda's API describes them.
type Deployed struct {
	Mapping   types.EventSourceMappingConfiguration
	Variables map[string]string
	// Files are those of its zip, by name.
	Files map[string]string
}

// AsTemplate is the worker as the template deploys it.
func AsTemplate(name string, settings deployment.Settings) *Deployed {
	d := &Deployed{Variables: map[string]string{}, Files: map[string]string{}, Mapping: types.EventSourceMappingConfiguration{
		UUID: new("uuid-" + name), FunctionArn: &name, State: new("Enabled"), MaximumRetryAttempts: new(int32(640)),
		EventSourceArn:        new("arn:aws:kinesis:us-east-1:000000000000:stream/" + settings.Stream),
		FunctionResponseTypes: []types.FunctionResponseType{types.FunctionResponseTypeReportBatchItemFailures},
		DestinationConfig:     &types.DestinationConfig{OnFailure: &types.OnFailure{Destination: new("arn:aws:s3:::" + settings.Bucket)}},
	}}
	for _, setting := range deployment.All {
		d.Variables[setting.Variable] = *setting.Field(&settings)
	}
	return d
}

// Control answers the reads of Lambda's API, with one mapping a page, and passes every other request on.
func Control(functions []*Deployed, others http.Handler) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("/", others)
	named := func(r *http.Request) *Deployed {
		return functions[slices.IndexFunc(functions, func(d *Deployed) bool { return *d.Mapping.FunctionArn == r.PathValue("name") })]
	}
	routes.HandleFunc("GET /2015-03-31/event-source-mappings", func(w http.ResponseWriter, r *http.Request) {
		page := map[string]any{}
		if at, _ := strconv.Atoi(r.FormValue("Marker")); at < len(functions) {
			page["EventSourceMappings"], page["NextMarker"] = []any{functions[at].Mapping}, strconv.Itoa(at+1)
		}
		_ = json.NewEncoder(w).Encode(page)
	})
	routes.HandleFunc("GET /2015-03-31/functions/{name}", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{
			"Code": map[string]string{"Location": "http://" + r.Host + "/code/" + r.PathValue("name")},
			"Configuration": map[string]any{
				"FunctionName": r.PathValue("name"),
				"Timeout":      60,
				"Environment":  map[string]any{"Variables": named(r).Variables},
			},
		})
	})
	routes.HandleFunc("GET /code/{name}", func(w http.ResponseWriter, r *http.Request) {
		archive := zip.NewWriter(w)
		for name, text := range named(r).Files {
			if file, err := archive.Create(name); err == nil {
				_, _ = file.Write([]byte(text))
			}
		}
		_ = archive.Close()
	})
	return routes
}
