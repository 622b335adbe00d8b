package bambu

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"time"

	"github.com/jlaffaye/ftp"

	"github.com/printherd/printherd/bus/errcode"
	"github.com/printherd/printherd/connectors"
)

// withFTP opens a new FTP session for each operation, because a printer closes idle sessions. Every socket closes when
// ctx is done.
func (p *Printer) withFTP(ctx context.Context, operation func(*ftp.ServerConn) error) error {
	ctx, closeAll := context.WithCancel(ctx)
	defer closeAll()
	// Most models refuse a data connection that does not resume the control connection's TLS session.
	config := p.newTLSConfig()
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	var controlConn net.Conn
	dialConnection := func(_, address string) (_ net.Conn, err error) {
		if controlConn == nil {
			conn, err := p.dial(ctx, address, config)
			controlConn = conn
			return conn, err
		}
		rawConn, err := dialTCP(ctx, ctx, address)
		if err != nil {
			return nil, err
		}
		// the TLS handshake must be deferred until the printer has sent status 150
		return dataConn{tls.Client(rawConn, config)}, nil
	}
	client, err := ftp.Dial(
		p.formatAddress(p.config.FTPPort, 990),
		ftp.DialWithDialFunc(
			dialConnection,
		),
		ftp.DialWithTLS(config),
		ftp.DialWithDisabledEPSV(true),
		ftp.DialWithDisabledUTF8(true),
	)
	if err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	defer func() { _ = client.Quit() }() // the result of operation is already final
	p.deps.ReportStep("log in for files")
	if err := client.Login(p.ftpUser, p.config.AccessCode.Reveal()); getFTPStatus(err) == ftp.StatusNotLoggedIn {
		return newLoginRefusedError()
	} else if err != nil {
		// the server's response could contain the access code
		return connectors.PreferContextCause(ctx, fmt.Errorf("the printer aborted the FTP login of user %s", p.ftpUser))
	}
	if err := operation(client); err != nil {
		return connectors.PreferContextCause(ctx, err)
	}
	return nil
}

// dataConn ends a transfer with a half-close; withFTP closes the socket. A full close with unread bytes would reset the
// connection and truncate the file.
type dataConn struct{ *tls.Conn }

func (c dataConn) Close() error {
	// the error is ignored: a printer that closed the data connection first still sends the transfer status
	_ = c.CloseWrite()
	if tcp, ok := c.NetConn().(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
	return nil
}

func getFTPStatus(err error) int {
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code
	}
	return 0
}

// Upload stores file in the root directory of the printer's card. If the transfer fails, it removes the partial file.
func (p *Printer) Upload(parent context.Context, file connectors.File) error {
	if err := checkStartSupported(p.id, p.model); err != nil {
		return err
	}
	p.storageMu.Lock()
	defer p.storageMu.Unlock()
	ctx, trackProgress, stop := p.timing.transferTimeouts.WatchProgress(parent)
	defer stop()
	name := file.Name + fileExtension
	tail := &tailBuffer{}
	hasStarted := false
	err := p.withFTP(ctx, func(client *ftp.ServerConn) error {
		hasStarted = true
		source := &checkedReader{Reader: io.TeeReader(trackProgress(file.Content), tail)}
		err := client.Stor(name, source)
		switch code := getFTPStatus(err); {
		case source.err != nil:
			return source.err
		case code == ftp.StatusExceededStorage || code == ftp.StatusBadFileName:
			return fmt.Errorf(
				"the printer's SD card or USB drive is full, missing or not formatted (FTP status %d)",
				code,
			)
		// a P2S also returns 426 for complete files, so the size is checked
		case err != nil && code != ftp.StatusTransfertAborted:
			return err
		}
		storedBytes, err := client.FileSize(name)
		if err == nil && storedBytes != file.SizeBytes {
			return fmt.Errorf(
				"the printer stored %d of %d bytes; check the SD card and the Wi-Fi connection",
				storedBytes,
				file.SizeBytes,
			)
		}
		return err
	})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.lastUpload = tail.parseMetadata(file.Name)
		return nil
	}
	if hasStarted {
		if err := p.deleteFile(context.WithoutCancel(parent), file.Name); err != nil {
			p.deps.Log.Warn("a partial upload is still on the printer", "file", name, "error", err)
		}
	}
	return errcode.Errorf(errcode.Refused, "The upload to %s failed for file %q: %v", p.id, name, err)
}

// checkedReader records the read error of its source, to distinguish it from the printer's FTP errors.
type checkedReader struct {
	io.Reader
	err error
}

func (r *checkedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// Remove deletes the file called name. A file that remains on the card can start printing at the next power-on.
func (p *Printer) Remove(ctx context.Context, name string) error {
	p.storageMu.Lock()
	defer p.storageMu.Unlock()
	return p.deleteFile(ctx, name)
}

func (p *Printer) deleteFile(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return p.withFTP(ctx, func(client *ftp.ServerConn) error {
		err := client.Delete(name + fileExtension)
		if getFTPStatus(err) != ftp.StatusFileUnavailable {
			return err
		}
		if _, sizeErr := client.FileSize(name + fileExtension); sizeErr == nil { // a read-only card also returns 550
			return fmt.Errorf("the printer refused to delete %s%s; check the SD card", name, fileExtension)
		}
		return nil
	})
}

// CheckStorage logs in and lists the card, which requires a data connection as an upload does.
func (p *Printer) CheckStorage(ctx context.Context) error {
	return p.withFTP(ctx, func(client *ftp.ServerConn) error {
		p.deps.ReportStep("list the card")
		if _, err := client.NameList(""); err != nil {
			return fmt.Errorf(
				"cannot list the printer's storage (%w); check that an SD card or USB drive is inserted",
				err,
			)
		}
		return nil
	})
}
