// The costly library headers. .ci/tidy precompiles them, so that they are parsed once and not for each unit.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <google/protobuf/generated_message_reflection.h>
#include <google/protobuf/message.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <rocksdb/db.h>
#include <yaml-cpp/yaml.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/asio.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <random>
#include <ranges>
#include <shared_mutex>
#include <span>
#include <thread>
