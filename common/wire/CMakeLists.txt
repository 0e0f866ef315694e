croupier_library(croupier_wire
  SOURCES block.cc crc32c.cc frame.cc message.cc tally.cc
  DEPS croupier_base PkgConfig::isal protobuf::libprotobuf)
