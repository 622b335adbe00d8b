package noredirect

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestClientDoesNotFollowRedirect(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("/{$}", http.RedirectHandler("/target", http.StatusFound))
	server := httptest.NewServer(routes)
	defer server.Close()
	response, err := NewClient(server.Client().Transport).Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusFound {
		t.Errorf("expected status %d, actual %d", http.StatusFound, response.StatusCode)
	}
}
