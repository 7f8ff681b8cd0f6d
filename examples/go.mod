module github.com/cupo-ratelimit/cupo/examples

go 1.26.0

replace github.com/cupo-ratelimit/cupo => ../

require github.com/cupo-ratelimit/cupo v0.0.0

require (
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/hashicorp/go-retryablehttp v0.7.8 // indirect
)
