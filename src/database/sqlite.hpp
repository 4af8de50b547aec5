// The little of SQLite that we use. Its header stays behind this one.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "database/shared_file.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace ferrule::database {

/// One run of a statement. A broken file is reported as Damaged, and any other failure as a RunError.
class Query {
 public:
  explicit Query(sqlite3_stmt* statement) : statement_(statement) {}
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query();

  /// Positions count from 0.
  Query& bind(int position, const std::string& text);
  Query& bind(int position, int64_t number);
  Query& bind(int position, double number);

  /// Whether there is another row.
  bool step();

  std::string text(int column) const;
  int64_t integer(int column) const;
  double real(int column) const;

 private:
  void expect_type(int column, int type) const;
  sqlite3_stmt* statement_;
};

/// For one thread at a time. Closing it rolls an open transaction back.
class Connection {
 public:
  /// Update falls back to reading where the file is read-only.
  enum Access { Read, Update, Create };

  Connection(const std::string& path, Access access);

  /// Each statement is prepared once.
  Query query(const std::string& sql);
  void run(const std::string& sql) { query(sql).step(); }
  int64_t integer(const std::string& sql);

 private:
  Patience patience_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace ferrule::database
