module github.com/cupo-ratelimit/cupo/examples

go 1.26.0

replace github.com/cupo-ratelimit/cupo => ../

require github.com/cupo-ratelimit/cupo v0.0.0
