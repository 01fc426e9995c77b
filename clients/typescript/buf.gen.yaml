version: v2
clean: true
inputs:
  - directory: ../../protos
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - outputIndex=true
      - useExactTypes=false
      - importSuffix=.js
      - forceLong=bigint
      # A Date would drop nanoseconds.
      - useDate=false
      - removeEnumPrefix=true
