package monitoring

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

const (
	withWebConfig = "web_config = \"web.yml\"\n"
	oneNodeset    = "[nodeset.cpu]\ninstance_template = \"compute\"\nmax_nodes = 4\n"
	password      = "swordfish"
)

// secure writes a web config with TLS and the user "prometheus", and returns a
// client that trusts its certificate.
func (s *site) secure() *http.Client {
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	s.t.Cleanup(lender.Close)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(s.t, err)
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(s.t, err)
	s.write("web.yml", fmt.Sprintf("tls_server_config: {cert_file: cert.pem, key_file: key.pem}\nbasic_auth_users: {prometheus: %q}\n", hash))
	return lender.Client()
}

func TestWebConfigGuardsEveryPath(t *testing.T) {
	t.Parallel()
	s := newSite(t, withWebConfig+oneNodeset)
	client := s.secure()
	s.serve()
	for _, path := range []string{"/", "/?explain=hpc-cpu-0", "/metrics", "/healthz", "/readyz"} {
		for prefix, want := range map[string]int{
			"https://prometheus:" + password + "@": http.StatusOK,
			"https://prometheus:wrong@":            http.StatusUnauthorized,
			"https://":                             http.StatusUnauthorized,
		} {
			if got, _ := get(t, client, prefix+s.address+path); got != want {
				t.Errorf("%s%s: got %d, want %d", prefix, path, got, want)
			}
		}
	}
}

func TestBrokenWebConfigStopsTheStart(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"missing":        "",
		"unknown key":    "basic_auth_user: {}",
		"plain password": "basic_auth_users: {prometheus: " + password + "}",
		"no certificate": "tls_server_config: {cert_file: gone.pem, key_file: gone.pem}",
	} {
		s := newSite(t, withWebConfig+oneNodeset)
		if text != "" {
			s.write("web.yml", text)
		}
		if err := s.run(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "daemon.web_config") || strings.Contains(err.Error(), password) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
