package doctor

import (
	"context"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

func (e *examination) judgeBucket(ctx context.Context) Finding {
	if e.Bucket == "" {
		return unnamed(deployment.Bucket)
	}
	switch err := e.reachBucket(ctx); {
	case err == nil:
		return ok("bucket %s exists", e.Bucket)
	case isMissing(err):
		return fault("bucket %s does not exist, so the worker cannot store large dead letters or parcels", e.Bucket).
			fix("if the name is wrong, correct the worker's %s; if the bucket was deleted, create it again in this region",
				deployment.Bucket.Variable)
	case retry.HasCode(err, "PermanentRedirect"):
		return fault("bucket %s is in another region, where the worker does not look for it", e.Bucket).
			fix("give the worker a bucket in its own region")
	default:
		return notRead("bucket "+e.Bucket, "s3:ListBucket", err)
	}
}
