package scheduling_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	"zonewise.dev/zonewise/test/rig"
)

// A handler takes a request that is on its way to the API server, and may pass it on.
type handler = func(reply http.ResponseWriter, request *http.Request, api http.Handler)

// intercept is a proxy whose handler gets only the writes. A review of one's own access is no write.
func (c *scene) intercept(handle handler) string {
	return c.proxy(func(reply http.ResponseWriter, request *http.Request, api http.Handler) {
		if request.Method == http.MethodGet || strings.HasSuffix(request.URL.Path, "reviews") {
			api.ServeHTTP(reply, request)
		} else {
			handle(reply, request, api)
		}
	})
}

// proxy returns a kubeconfig that leads to the API server, as the shipped ServiceAccount, through a proxy on loopback.
func (c *scene) proxy(handle handler) string {
	direct, err := c.Cluster.KubeconfigFor(c.Context(), v1alpha1.SystemNamespace, rig.ServiceAccount)
	c.Must(err)
	config, err := clientcmd.BuildConfigFromFlags("", direct)
	c.Must(err)
	target, err := url.Parse(config.Host)
	c.Must(err)
	api := httputil.NewSingleHostReverseProxy(target)
	api.FlushInterval, api.ErrorLog = -1, log.New(io.Discard, "", 0)
	api.Transport, err = rest.TransportFor(config)
	c.Must(err)

	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) { handle(reply, request, api) }))
	c.Cleanup(func() { c.Must(server.Config.Close()) })

	path := filepath.Join(c.TempDir(), "kubeconfig")
	c.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "proxy",
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
	}, path))
	return path
}
