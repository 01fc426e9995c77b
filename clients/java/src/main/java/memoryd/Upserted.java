package memoryd;

import java.util.List;
import memoryd.v1.Rejection;

/**
 * What the server acknowledged of a bulk upsert.
 *
 * @param count leaves out rejected memories and duplicates
 * @param duplicateCount those that dedupe left out
 * @param revision the tenant's, after the last batch
 * @param rejections with the memories' places in the input
 */
public record Upserted(int count, int duplicateCount, long revision, List<Rejection> rejections) {}
