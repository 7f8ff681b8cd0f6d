module github.com/cupo-ratelimit/cupo/examples

go 1.26.0

replace github.com/cupo-ratelimit/cupo => ../

require github.com/cupo-ratelimit/cupo v0.0.0

require (
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/hashicorp/go-retryablehttp v0.7.8 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/sys v0.49.0 // indirect
)
