package serveprovider

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// identity is a certificate that is its own authority.
type identity struct{ cert, key []byte }

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	return identity{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	install := func(server, client identity) {
		for name, data := range map[string][]byte{"cert": server.cert, "key": server.key, "ca": client.cert} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
	}
	server, trusted, nextServer, stranger := newIdentity(t), newIdentity(t), newIdentity(t), newIdentity(t)
	install(server, trusted)
	c := start(t, armsim.New(armsim.Options{}), "--tls-cert-file="+dir+"/cert", "--tls-key-file="+dir+"/key", "--tls-client-ca-file="+dir+"/ca")
	connect := func(server, as identity) codes.Code {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(server.cert)
		// The certificate is sent even if the server does not ask for its authority.
		own, _ := tls.X509KeyPair(as.cert, as.key)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
		return c.over(credentials.NewTLS(config)).code("GPULabel", nil)
	}
	assert.Equal(t, codes.OK, connect(server, trusted))
	assert.Equal(t, codes.Unavailable, connect(server, stranger))
	assert.Equal(t, codes.Unavailable, connect(server, identity{}))
	assert.Equal(t, codes.Unavailable, c.code("GPULabel", nil), "plain text")

	install(identity{nextServer.cert, server.key}, stranger)
	assert.Equal(t, codes.OK, connect(server, trusted), "half of a rotation changes nothing")
	install(nextServer, stranger)
	assert.Equal(t, codes.OK, connect(nextServer, stranger))
	assert.Equal(t, codes.Unavailable, connect(nextServer, trusted))
}
