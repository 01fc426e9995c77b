package memoryd;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.reflect.TypeToken;
import com.google.gson.stream.JsonReader;
import java.io.IOException;
import java.math.BigInteger;
import java.util.Map;

/** A memory's metadata_json, to and from maps, lists, strings, numbers and booleans. */
public final class MetadataJson {
  private static final Gson GSON =
      new GsonBuilder()
          .serializeNulls()
          .disableHtmlEscaping()
          .setObjectToNumberStrategy(MetadataJson::readNumber)
          .create();
  private static final TypeToken<Map<String, Object>> OBJECT = new TypeToken<>() {};

  private MetadataJson() {}

  /** Gives the text to set on a memory. */
  public static String encode(Map<String, ?> metadata) {
    return GSON.toJson(metadata, OBJECT.getType());
  }

  /** An integer becomes a Long, or a BigInteger if it must. Other numbers become Doubles. */
  public static Map<String, Object> decode(String text) {
    return GSON.fromJson(text.isEmpty() ? "{}" : text, OBJECT);
  }

  private static Number readNumber(JsonReader reader) throws IOException {
    String text = reader.nextString();
    if (!text.matches("-?\\d+")) {
      return Double.valueOf(text);
    }
    var integer = new BigInteger(text);
    return integer.bitLength() < Long.SIZE ? Long.valueOf(integer.longValue()) : integer;
  }
}
