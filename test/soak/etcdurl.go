package soak

import (
	"context"
	"regexp"

	"zonewise.dev/zonewise/test/rig"
)

// etcdURL reads the address from the API server's own flags.
func etcdURL(ctx context.Context, cluster *rig.Cluster) string {
	flags, _ := cluster.Kube.Discovery().RESTClient().Get().AbsPath("/flagz").SetHeader("Accept", "text/plain").DoRaw(ctx)
	return string(regexp.MustCompile(`http://127\.0\.0\.1:\d+`).Find(regexp.MustCompile(`(?m)^etcd-servers[^-].*`).Find(flags)))
}
