// Stores memories in bulk, searches them, and reads an error's reason.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"memoryd"
	pb "memoryd/v1"
)

func main() {
	ctx := context.Background()
	client, err := memoryd.NewClient(memoryd.Config{Address: os.Getenv("MEMORYD_SERVER"), Tenant: "example"})
	check(err)
	defer client.Close()

	notes := func(yield func(*pb.Memory) bool) {
		for n, content := range []string{"Zoë prefers aisle seats", "Deploys freeze on Fridays"} {
			metadata, err := memoryd.EncodeMetadata(map[string]any{"account": int64(1<<53 + 1)})
			check(err)
			if !yield(&pb.Memory{Id: fmt.Sprint(n), Content: content, MetadataJson: metadata}) {
				return
			}
		}
	}
	stored, err := client.Upsert(ctx, notes, memoryd.UpsertOptions{})
	check(err)
	fmt.Println("stored", stored.Count)

	pages, err := client.Memory.Search(ctx, &pb.SearchRequest{Query: "aisle or window?", Limit: 1})
	check(err)
	for page, err := pages.Recv(); err != io.EOF; page, err = pages.Recv() {
		check(err)
		for _, hit := range page.Hits {
			var metadata struct{ Account int64 }
			check(memoryd.DecodeMetadata(hit.Memory.MetadataJson, &metadata))
			fmt.Println(hit.Memory.Content, metadata.Account)
		}
	}

	_, err = client.Memory.Describe(ctx, &pb.DescribeRequest{Space: "nowhere"})
	if memoryd.Reason(err) == pb.ErrorReason_ERROR_REASON_SPACE_NOT_FOUND {
		fmt.Println("no such space")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
