// Google stands in for the metadata server and for Cloud Storage in a test's guest. It serves
// the files in /metadata, over HTTP and HTTPS, on the addresses that it is given.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"time"
)

func main() {
	failed := make(chan error)
	for _, address := range os.Args[1:] {
		server := func(port string) *http.Server {
			return &http.Server{Addr: net.JoinHostPort(address, port), Handler: http.HandlerFunc(serve), ReadHeaderTimeout: time.Minute}
		}
		go func() { failed <- server("80").ListenAndServe() }()
		go func() { failed <- server("443").ListenAndServeTLS("/test/google.crt", "/test/google.key") }()
	}
	log.Fatal(<-failed)
}

func serve(w http.ResponseWriter, r *http.Request) {
	key, isMetadata := strings.CutPrefix(r.URL.Path, "/computeMetadata/v1/instance/")
	switch {
	case !isMetadata && r.Header.Get("Authorization") == "Bearer a-token":
		http.ServeFile(w, r, "/test/slurm-gcpd.deb")
	case !isMetadata || r.Header.Get("Metadata-Flavor") != "Google":
		http.Error(w, "forbidden", http.StatusForbidden)
	case key == "service-accounts/default/token":
		_, _ = w.Write([]byte(`{"access_token":"a-token","expires_in":3599,"token_type":"Bearer"}`))
	default:
		serveKey(w, r, path.Join("/metadata", path.Clean("/"+key)))
	}
}

func serveKey(w http.ResponseWriter, r *http.Request, file string) {
	if entries, err := os.ReadDir(file); err == nil {
		for _, entry := range entries {
			_, _ = fmt.Fprintln(w, entry.Name())
		}
		return
	}
	for ; r.Context().Err() == nil; time.Sleep(time.Second) {
		value, err := os.ReadFile(file)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		if etag := fmt.Sprintf("%.8x", sha256.Sum256(value)); etag != r.FormValue("last_etag") {
			w.Header().Set("ETag", etag)
			_, _ = w.Write(value)
			return
		}
	}
}
