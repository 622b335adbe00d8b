package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/printherd/printherd/cmd/printherd/internal/terminal"
	"github.com/printherd/printherd/internal/config"
)

// promptLine prints prompt to streams.Err and returns the response in lower case. It returns exit status 130 if ctx is
// canceled first.
func promptLine(ctx context.Context, streams *console, prompt string) (string, error) {
	fmt.Fprint(streams.Err, terminal.SanitizeLine(prompt), " ")
	responses := make(chan string, 1)
	go func() { // a read of standard input cannot be interrupted, so the goroutine may run until the process exits
		line, _ := bufio.NewReader(streams.In).ReadString('\n')
		responses <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case response := <-responses:
		return response, nil
	case <-ctx.Done():
		return "", &exitError{status: 130}
	}
}

func isAffirmative(response string) bool { return response == "y" || response == "yes" }

// promptSecret returns the secret called name, read from streams.In. A flag would expose it in the process list and the
// shell history.
func promptSecret(streams *console, name string) (config.Secret, error) {
	var secret string
	if inputFile, isFile := streams.In.(*os.File); isFile && terminal.IsTerminal(inputFile) {
		fmt.Fprintf(streams.Err, "Type its %s: ", name)
		secretBytes, err := term.ReadPassword(int(inputFile.Fd()))
		fmt.Fprintln(streams.Err)
		if err != nil {
			return "", err
		}
		secret = string(secretBytes)
	} else {
		secret, _ = bufio.NewReader(streams.In).ReadString('\n') // the trailing newline is optional
	}
	secret = strings.TrimSpace(secret)
	if secret == "" {
		return "", fmt.Errorf("%s is empty; enter a value at the prompt, or pipe it to standard input", name)
	}
	return config.Secret(secret), nil
}
