package fleet

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// Access says how to reach etcd. Its files are read for each connection, so they can be renewed under a running node.
type Access struct {
	Endpoints []string
	// CAFile is empty for the system's authorities.
	CAFile, CertFile, KeyFile string
	User                      string
	// PasswordFile goes before Password.
	Password, PasswordFile string
}

// Check finds the mistakes that need no file and no network to be seen.
func (a Access) Check() error {
	if len(a.Endpoints) == 0 {
		return errors.New("missing --etcd URL")
	}
	for _, endpoint := range a.Endpoints {
		if err := checkEndpoint(endpoint); err != nil {
			return err
		}
		if strings.HasPrefix(endpoint, "https:") != a.secure() {
			return errors.New("--etcd mixes http and https")
		}
	}
	switch hasPassword := a.Password != "" || a.PasswordFile != ""; {
	case !a.secure() && a.CAFile+a.CertFile+a.KeyFile != "":
		return errors.New("certificates need an --etcd URL that starts with https://")
	case (a.CertFile == "") != (a.KeyFile == ""):
		return errors.New("--etcd-cert and --etcd-key go together")
	case strings.Contains(a.User, ":"):
		return errors.New("--etcd-user takes only a name: the password goes in --etcd-password-file or BALEEN_ETCD_PASSWORD")
	case a.User != "" && !hasPassword:
		return errors.New("--etcd-user needs --etcd-password-file or BALEEN_ETCD_PASSWORD")
	case a.User == "" && hasPassword:
		return errors.New("a password for etcd needs --etcd-user")
	}
	return nil
}

func checkEndpoint(endpoint string) error {
	if strings.Contains(endpoint, "@") { // and so it is not quoted
		return errors.New("an --etcd URL takes no user or password: see --etcd-user")
	}
	if u, err := url.Parse(endpoint); err == nil && u.Hostname() != "" {
		port, _ := strconv.ParseUint(u.Port(), 10, 32)
		bare := strings.TrimSuffix(endpoint, "/")
		if port > 0 && port < 1<<16 && (bare == "http://"+u.Host || bare == "https://"+u.Host) {
			return nil
		}
	}
	return fmt.Errorf("--etcd takes URLs with a port and no path, such as https://192.0.2.1:2379, not %q", endpoint)
}

func (a Access) secure() bool { return strings.HasPrefix(a.Endpoints[0], "https:") }

func (a Access) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CAFile != "" {
		text, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--etcd-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--etcd-ca: %s holds no certificate in PEM", a.CAFile)
		}
	}
	if a.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(a.CertFile, a.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--etcd-cert %s with --etcd-key %s: %w", a.CertFile, a.KeyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (a Access) password() (string, error) {
	if a.PasswordFile == "" {
		return a.Password, nil
	}
	content, err := os.ReadFile(a.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %w", err)
	}
	file, err := source.Decode(a.PasswordFile, string(content))
	if err != nil {
		return "", fmt.Errorf("--etcd-password-file: %s is not text", a.PasswordFile) // the error would quote it
	}
	password := strings.TrimSpace(file.Text)
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", fmt.Errorf("--etcd-password-file: %s must hold one line, the password", a.PasswordFile)
	}
	return password, nil
}
