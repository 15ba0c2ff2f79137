package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

var (
	services = []string{"cart", "checkout", "frontend", "inventory", "payment", "search", "shipping", "users"}
	routes   = []string{"/api/cart", "/api/checkout", "/api/products", "/api/search", "/healthz"}
	statuses = []int{200, 200, 200, 200, 200, 200, 201, 304, 404, 502}
	levels   = []string{"info", "info", "info", "info", "debug", "warn", "error"}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// jsonLine is what a log shipper makes of a request's log in Kubernetes.
func jsonLine(random *rand.Rand, at time.Time, seq int) []byte {
	service, pod, route, status := pick(random, services), random.IntN(4), pick(random, routes), pick(random, statuses)
	return fmt.Appendf(nil, `{"timestamp":%q,"level":%q,"service":%q,"host":"node-%d","message":"GET %s answered %d for user %d",`+
		`"trace_id":"%016x%016x","span_id":"%016x","seq":%d,"route":%q,"status":%d,"duration_ms":%.2f,"client":"10.%d.%d.%d",`+
		`"kubernetes":{"namespace":"shop","pod":"%s-7d9f8b6c5-%d","container":%q}}`+"\n",
		at.Format(time.RFC3339Nano), pick(random, levels), service, pod, route, status, random.IntN(100_000),
		random.Uint64(), random.Uint64(), random.Uint64(), seq, route, status, 40*random.ExpFloat64(),
		random.IntN(4), random.IntN(256), random.IntN(256), service, pod, service)
}

func loadBalancerLine(random *rand.Rand, at time.Time, seq int) []byte {
	const micros = "2006-01-02T15:04:05.000000Z"
	target, status := fmt.Sprintf("10.0.0.%d:8080", random.IntN(16)), pick(random, statuses)
	return fmt.Appendf(nil, `https %s app/shop/50dc6c495c0c9188 198.51.%d.%d:%d %s 0.001 %.3f 0.000 %d %d %d %d `+
		`"GET https://shop.example.com:443%s?seq=%d HTTP/1.1" "Mozilla/5.0 (X11; Linux x86_64) Firefox/%d.0" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 `+
		`arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/73e2d6bc24d8a067 "Root=1-%x-%016x%08x" "shop.example.com" `+
		`"arn:aws:acm:eu-west-1:123456789012:certificate/1234" 1 %s "forward" "-" "-" %q "%d" "-" "-" TID_%016x`+"\n",
		at.Format(micros), random.IntN(256), random.IntN(256), 1024+random.IntN(60_000), target, 0.04*random.ExpFloat64(), status, status,
		random.IntN(2000), random.IntN(50_000), pick(random, routes), seq, 115+random.IntN(10), at.Unix(), random.Uint64(), random.Uint32(),
		at.Format(micros), target, status, random.Uint64())
}

// writeLines gives the objects the Collector's keys, which are the only ones that its receiver lists.
func (a archive) writeLines(directory string) error {
	random := rand.New(rand.NewPCG(1, 1))
	step := time.Minute / time.Duration(a.perMinute*a.records)
	for number := range a.objects {
		start := archiveStart.Add(time.Duration(number) * time.Minute / time.Duration(a.perMinute))
		var text []byte
		for record := range a.records {
			text = append(text, a.line(random, start.Add(time.Duration(record)*step), number*a.records+record)...)
		}
		packed, err := gzipped(text)
		if err != nil {
			return err
		}
		folder := filepath.Join(directory, start.Format("year=2006/month=01/day=02/hour=15/minute=04"))
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprintf("logs_%d.log.gz", number)), packed, 0o644); err != nil {
			return err
		}
	}
	return nil
}
