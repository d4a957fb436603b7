package input

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// DynamoDB starts an export of a table with an empty object, and ends it with a list of its data files.
const exportStarted, exportManifest = "_started", "manifest-files.json"

func marksExport(object types.Object) bool {
	name := path.Base(*object.Key)
	return name == exportStarted || name == exportManifest
}

// dataOfExport picks the objects that an export's manifest lists.
func (b bucket) dataOfExport(ctx context.Context, objects []types.Object) (data []types.Object, _ error) {
	var manifests []types.Object
	byName := map[string]types.Object{} // A copy of an export has other folders than its manifest says.
	for _, object := range objects {
		name := path.Base(*object.Key)
		byName[name] = object
		if name == exportManifest {
			manifests = append(manifests, object)
		}
	}
	if len(manifests) == 0 {
		return nil, errors.New("the table's export has not finished: it has no " + exportManifest)
	}
	if len(manifests) > 1 {
		return nil, fmt.Errorf("it contains %d exports: "+
			"name one, such as %s%s/%s/", len(manifests), s3Scheme, b.name, path.Dir(*manifests[0].Key))
	}
	for entries := json.NewDecoder(b.reader(ctx, manifests[0])); ; {
		var entry struct {
			Key string `json:"dataFileS3Key"`
		}
		err := entries.Decode(&entry)
		switch object, found := byName[path.Base(entry.Key)]; {
		case errors.Is(err, io.EOF):
			return data, nil
		case err != nil:
			return nil, fmt.Errorf("reading %s: %w", *manifests[0].Key, err)
		case strings.HasSuffix(entry.Key, ".ion.gz"):
			return nil, errors.New("the export is in Amazon Ion: export the table as DynamoDB JSON")
		case !found:
			return nil, fmt.Errorf("the export's manifest lists %s, which is not under that prefix", entry.Key)
		default:
			data = append(data, object)
		}
	}
}
