package sim

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"path"
	"strings"
	"time"

	"github.com/printherd/printherd/connectors/simulator"
)

// ftpSession is one FTP control connection. Like a printer, it supports few commands, and not FEAT, EPSV or REST.
type ftpSession struct {
	*Printer
	user            string
	isLoggedIn      bool
	passiveListener *net.TCPListener
	sendReply       func(reply string)
}

func (p *Printer) serveFTP(rawConn net.Conn) {
	conn := tls.Server(rawConn, p.tlsConfig)
	s := &ftpSession{Printer: p, sendReply: func(reply string) { fmt.Fprint(conn, reply+"\r\n") }}
	defer s.closePassive()
	if p.HasFault(simulator.FTPDown) {
		p.RecordCommand(string(simulator.FTPDown))
		s.sendReply("421 too many connections")
		return
	}
	s.sendReply("220 ready")
	for lineScanner := bufio.NewScanner(conn); lineScanner.Scan(); {
		verb, argument, _ := strings.Cut(lineScanner.Text(), " ")
		if verb == "QUIT" {
			s.sendReply("221 goodbye")
			return
		}
		s.sendReply(s.handleCommand(verb, argument))
	}
}

func (s *ftpSession) handleCommand(verb, argument string) string {
	name := path.Base(argument)
	switch {
	case verb == "USER":
		s.user = argument
		return "331 password required"
	case verb == "PASS" && s.isValidLogin(s.user, argument):
		s.isLoggedIn = true
		return "230 logged in"
	case verb == "PASS" || !s.isLoggedIn:
		return "530 login incorrect"
	}
	switch verb {
	case "PBSZ", "PROT", "TYPE", "NOOP":
		return "200 ok"
	case "PASV":
		s.closePassive()
		var err error
		s.passiveListener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return "425 no free port"
		}
		port := s.passiveListener.Addr().(*net.TCPAddr).Port
		return fmt.Sprintf("227 entering passive mode (0,0,0,0,%d,%d)", port>>8, port&0xFF)
	case "STOR":
		if s.HasFault(simulator.StorageFull) {
			return "552 storage full"
		}
		return s.runTransfer(func(data net.Conn) string { return s.receiveFile(name, data) })
	case "NLST":
		return s.runTransfer(func(data net.Conn) string {
			for _, name := range s.ListFiles() {
				fmt.Fprint(data, name+"\r\n")
			}
			return "226 done"
		})
	case "SIZE":
		if data, ok := s.ReadFile(name); ok {
			return fmt.Sprint("213 ", len(data))
		}
		return "550 no such file"
	case "DELE":
		if s.DeleteFile(name) {
			return "250 deleted"
		}
		return "550 no such file"
	}
	return "502 not implemented"
}

// runTransfer calls transferData on the data connection, and returns the final FTP reply. It opens the connection in
// the same order as a printer: TCP, then status 150, then TLS.
func (s *ftpSession) runTransfer(transferData func(net.Conn) string) string {
	if s.passiveListener == nil {
		return "425 send PASV first"
	}
	defer s.closePassive()
	_ = s.passiveListener.SetDeadline(time.Now().Add(5 * time.Second))
	rawConn, err := s.passiveListener.Accept()
	if err != nil {
		return "425 no data connection"
	}
	rawConn = s.Network.TrackConnection(rawConn)
	if rawConn == nil {
		return "425 no data connection"
	}
	data := tls.Server(rawConn, s.tlsConfig)
	defer data.Close()
	s.sendReply("150 go ahead")
	if data.Handshake() != nil || (!s.model.HasSmallController && !data.ConnectionState().DidResume) {
		return "522 session reuse required"
	}
	return transferData(data)
}

func (s *ftpSession) receiveFile(name string, data net.Conn) string {
	s.StoreFile(name, nil) // an aborted upload leaves its file on the card
	received, err := s.ReceiveUpload(s.Network.Context(), data)
	if err != nil {
		return "426 transfer aborted"
	}
	s.StoreUpload(name, received)
	if s.HasFault(simulator.UploadErrorResponse) {
		return "426 failure reading network stream"
	}
	return "226 transfer complete"
}

func (s *ftpSession) closePassive() {
	if s.passiveListener != nil {
		s.passiveListener.Close()
		s.passiveListener = nil
	}
}
