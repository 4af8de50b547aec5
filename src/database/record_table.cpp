#include "database/record_table.hpp"

namespace ferrule::database {
namespace {

constexpr int64_t application_id = 0x46726c54;  // "FrlT"
constexpr int64_t schema_version = 1;
constexpr int64_t smallest_page = 512;

constexpr const char* schema = R"(CREATE TABLE records (
  device TEXT NOT NULL, problem TEXT NOT NULL, solver TEXT NOT NULL, library TEXT NOT NULL,
  solver_version INTEGER NOT NULL, configuration TEXT NOT NULL, ms REAL NOT NULL,
  workspace_bytes INTEGER NOT NULL, tuned INTEGER NOT NULL,
  PRIMARY KEY (device, problem, solver, library, solver_version)
) WITHOUT ROWID)";

Records read_rows(Query& query) {
  Records records;
  while (query.step()) {
    for_each_field(records.emplace_back(), [&]<class Field>(int column, Field& field) {
      if constexpr (std::is_same_v<Field, std::string>) {
        field = query.text(column);
      } else if constexpr (std::is_same_v<Field, double>) {
        field = query.real(column);
      } else {
        field = static_cast<Field>(query.integer(column));
      }
    });
    if (const auto flaw = flaw_of(records.back())) fail<Damaged>("a record's {}", *flaw);
  }
  return records;
}

std::string select_where(std::string_view condition) {
  return ferrule::format("SELECT {} FROM records WHERE {}", join(field_names), condition);
}

}  // namespace

RecordTable::RecordTable(Connection& connection, const std::string& path, bool writes)
    : connection_(connection) {
  connection.run(writes ? "BEGIN IMMEDIATE" : "BEGIN");
  const int64_t id = connection.integer("PRAGMA application_id");
  const int64_t version = connection.integer("PRAGMA user_version");
  // SQLite fills the rest of a cut page with zeros, and takes a file of one byte for an empty one.
  if (stamp_of(path).value_or(FileStamp()).size % smallest_page != 0) fail<Damaged>("it is cut short");
  if (id == 0 && version == 0 && connection.integer("SELECT count(*) FROM sqlite_master") == 0) {
    exists_ = writes;
    if (writes) create();
  } else if (id != application_id) {
    fail<RunError>("{}: is not a Ferrule tuning database", path);
  } else if (version > schema_version) {
    fail<RunError>("{}: has format {}, from a newer Ferrule; this one knows format {}", path, version,
                   schema_version);
  }
}

void RecordTable::create() {
  connection_.run(schema);
  connection_.run(format("PRAGMA application_id = {}", application_id));
  connection_.run(format("PRAGMA user_version = {}", schema_version));
}

Records RecordTable::all() {
  if (!exists_) return {};
  Query query = connection_.query(select_where("true"));
  return first_of_each_key(read_rows(query));
}

Records RecordTable::find(const std::string& device, const std::string& problem) {
  if (!exists_) return {};
  static const std::string sql = select_where("device = ? AND problem = ?");
  return read_rows(connection_.query(sql).bind(0, device).bind(1, problem));
}

void RecordTable::put(const Record& record) {
  Query query = connection_.query("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
  for_each_field(record, [&]<class Field>(int position, const Field& field) {
    query.bind(position, std::conditional_t<std::is_integral_v<Field>, int64_t, const Field&>{field});
  });
  query.step();
}

void RecordTable::erase(const std::string& device, const std::string& problem) {
  connection_.query("DELETE FROM records WHERE device = ? AND problem = ?")
      .bind(0, device)
      .bind(1, problem)
      .step();
}

int64_t RecordTable::clear() {
  const int64_t count = connection_.integer("SELECT count(*) FROM records");
  connection_.run("DELETE FROM records");
  return count;
}

}  // namespace ferrule::database
