// The schema of a user's database, and every statement on it. docs/database.md promises that later releases
// read it.
#pragma once

#include "database/records.hpp"
#include "database/sqlite.hpp"

namespace ferrule::database {

/// The records of one SQLite file, during one transaction. After an exception the connection must be closed.
class RecordTable {
 public:
  /// Another program's file, or a later release's, is a RunError.
  RecordTable(Connection& connection, const std::string& path, bool writes);
  void commit() { connection_.run("COMMIT"); }

  Records all();
  Records find(const std::string& device, const std::string& problem);
  void put(const Record& record);
  void erase(const std::string& device, const std::string& problem);
  /// Returns how many records went.
  int64_t clear();

 private:
  void create();

  Connection& connection_;
  /// False while the file is empty, as it is until its first writer commits.
  bool exists_ = true;
};

}  // namespace ferrule::database
