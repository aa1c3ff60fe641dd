module sizes

go 1.23

require anybolt v0.0.0

require (
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/tinylib/msgp v1.5.0 // indirect
)

replace anybolt => ../../../../clients/go
