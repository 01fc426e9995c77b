version: v2
inputs:
  - directory: ../../protos
plugins:
  - local: ../../.tools/go/protoc-gen-go
    out: .
    opt: module=memoryd
  - local: ../../.tools/go/protoc-gen-go-grpc
    out: .
    opt: module=memoryd
