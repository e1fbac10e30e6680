package providerserver

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync/atomic"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const pemLimit = 1 << 20

// TLSFiles are the PEM files of mutual TLS.
type TLSFiles struct {
	Cert, Key, ClientCA string
}

// MutualTLS admits only clients that ClientCA has signed. It reads the files again for each new
// connection, and keeps the last good ones while they are being replaced.
func MutualTLS(files TLSFiles, logger klog.Logger) (*tls.Config, error) {
	first, err := files.load()
	if err != nil {
		return nil, err
	}
	var lastGood atomic.Pointer[tls.Config]
	lastGood.Store(first)
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if config, err := files.load(); err != nil {
			logger.Error(err, "Cannot reload the certificates; keeping the last good ones")
		} else {
			lastGood.Store(config)
		}
		return lastGood.Load(), nil
	}}, nil
}

func (f TLSFiles) load() (*tls.Config, error) {
	var pems [3][]byte
	for i, path := range []string{f.Cert, f.Key, f.ClientCA} {
		var err error
		if pems[i], err = textfile.Read(path, pemLimit); err != nil {
			return nil, err
		}
	}
	certificate, err := tls.X509KeyPair(pems[0], pems[1])
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its key: %w", f.Cert, f.Key, err)
	}
	clients := x509.NewCertPool()
	if !clients.AppendCertsFromPEM(pems[2]) {
		return nil, fmt.Errorf("%s holds no PEM certificate", f.ClientCA)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2"}, Certificates: []tls.Certificate{certificate},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
		// A resumed session would outlive the removal of its authority.
		SessionTicketsDisabled: true,
	}, nil
}
