package org.apache.spark.shuffle.croupier;

import java.nio.charset.StandardCharsets;

/**
 * An error of the native client. It is no IOException, since deserializers take some of those for
 * the end of their input.
 */
final class CroupierException extends RuntimeException {
  private static final long serialVersionUID = 1;

  // Of croupier_code.
  static final int NOT_FOUND = 2;
  static final int UNAVAILABLE = 4;
  static final int TIMEOUT = 5;
  static final int CANCELLED = 6;
  static final int LOST = 7;
  static final int NO_SPACE = 8;
  static final int DENIED = 12;

  final int code;

  /** The index of the first lost map, or -1. */
  final int lostMap;

  /** For native.cc. */
  CroupierException(int code, byte[] message, int lostMap) {
    super(new String(message, StandardCharsets.UTF_8));
    this.code = code;
    this.lostMap = lostMap;
  }

  CroupierException(int code, String message) {
    this(code, Native.utf8(message), -1);
  }

  /** Whether only running maps again can help. */
  boolean isLoss() {
    return code == LOST || code == NOT_FOUND;
  }

  boolean isOutage() {
    return code == UNAVAILABLE || code == TIMEOUT || code == NO_SPACE;
  }
}
