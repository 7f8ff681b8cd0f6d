//go:build !short

package faults

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// newerFormat is a version of the stored format that no release has.
const newerFormat = 200

// frame wraps a payload as cupo does all that it stores.
func frame(version byte, payload []byte) []byte {
	b := append(binary.LittleEndian.AppendUint32([]byte{'C', version}, uint32(len(payload))), payload...)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
}

// itemsOf lists the names of a policy's items on a node, without using them.
func itemsOf(t *testing.T, node *tool.Memcached, policy string) (names []string) {
	t.Helper()
	conn, err := net.Dial("tcp", node.Addr)
	testkit.Must(t, err)
	defer conn.Close()
	testkit.Must(t, conn.SetDeadline(time.Now().Add(longTimeout)))
	lines := bufio.NewScanner(conn)
	const dump = "lru_crawler metadump hash\r\n"
	fmt.Fprint(conn, dump)
	for lines.Scan() && lines.Text() != "END" {
		if strings.HasPrefix(lines.Text(), "BUSY") {
			time.Sleep(10 * time.Millisecond)
			fmt.Fprint(conn, dump)
		}
		field, _, _ := strings.Cut(lines.Text(), " ")
		name, err := url.QueryUnescape(strings.TrimPrefix(field, "key="))
		testkit.Must(t, err)
		if strings.HasPrefix(name, "cupo:"+policy+":") {
			names = append(names, name)
		}
	}
	testkit.Must(t, lines.Err())
	return names
}

// onlyItem is the name of the one item that the policy "local" has on the env's node.
func (s *env) onlyItem() string {
	s.t.Helper()
	names := itemsOf(s.t, s.Memcached[0], "local")
	if len(names) != 1 {
		s.t.Fatalf("the items are %q, want one", names)
	}
	return names[0]
}
