package notifier

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/wneessen/go-mail"
)

func (c *Channel) sendEmail(ctx context.Context, m Message) error {
	mailMessage := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(mailMessage.From(c.settings.From), mailMessage.To(c.settings.To...)); err != nil {
		return err
	}
	mailMessage.Subject(truncateText(m.Title, 250))
	mailMessage.SetBodyString(mail.TypeTextPlain, appendLink(m.Body, m.Link, 1<<20))
	if m.IsUrgent {
		mailMessage.SetImportance(mail.ImportanceHigh)
	}
	if m.Image != nil {
		if err := mailMessage.AttachReader(m.Image.getFileName(), bytes.NewReader(m.Image.Data)); err != nil {
			return err
		}
	}
	client, err := c.newMailClient(ctx)
	if err != nil {
		return err
	}
	session, err := client.DialToSMTPClientWithContext(ctx)
	if err != nil {
		return err
	}
	err = client.SendWithSMTPClient(session, mailMessage)
	_ = client.CloseWithSMTPClient(session) // a failed QUIT must not cause an accepted message to be resent
	if sendErr, isSendError := errors.AsType[*mail.SendError](err); isSendError {
		return &Error{Reason: sendErr.Error(), isRejected: !sendErr.IsTemp()}
	}
	return err
}

// newMailClient returns a client that requires TLS, except to a loopback relay. Its connection closes when ctx is done,
// since the library leaves it open after a rejected login or a failed STARTTLS.
func (c *Channel) newMailClient(ctx context.Context) (*mail.Client, error) {
	serverURL, err := url.Parse(c.address.Reveal())
	if err != nil {
		return nil, err
	}
	isImplicitTLS := serverURL.Scheme == "smtps"
	dial := func(dialCtx context.Context, network, address string) (net.Conn, error) {
		socket, err := c.dial(dialCtx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		if isImplicitTLS {
			return tls.Client(socket, &tls.Config{ServerName: serverURL.Hostname(), MinVersion: tls.VersionTLS12}), nil
		}
		return socket, nil
	}
	options := []mail.Option{mail.WithTimeout(sendTimeout), mail.WithDialContextFunc(dial)}
	port := 587
	ip, _ := netip.ParseAddr(serverURL.Hostname())
	switch {
	case isImplicitTLS:
		options, port = append(options, mail.WithSSL()), 465
	case ip.IsLoopback() || serverURL.Hostname() == "localhost":
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	default:
		options = append(options, mail.WithTLSPolicy(mail.TLSMandatory))
	}
	if configuredPort, err := strconv.Atoi(serverURL.Port()); err == nil {
		port = configuredPort
	}
	if c.settings.Username != "" {
		options = append(options, mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin),
			mail.WithUsername(c.settings.Username), mail.WithPassword(c.secret.Reveal()))
	}
	return mail.NewClient(serverURL.Hostname(), append(options, mail.WithPort(port))...)
}
