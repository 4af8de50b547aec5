#include "database/sqlite.hpp"

#include <sqlite3.h>

#include <array>
#include <cstring>
#include <filesystem>

namespace ferrule::database {
namespace {

[[noreturn]] void fail_with(sqlite3* handle, const char* path) {
  const int code = sqlite3_errcode(handle);
  // Our statements are constants, so a plain error means that the tables are not as we made them. Such a
  // message may repeat text from the file.
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) {
    fail<Damaged>("SQLite says {}", quote(sqlite3_errmsg(handle)));
  }
  if (code == SQLITE_BUSY) fail<RunError>("{}: another process keeps it locked", path);
  if (code == SQLITE_READONLY) fail<RunError>("{}: it or its folder is read-only", path);
  const int cause = code == SQLITE_CANTOPEN || code == SQLITE_IOERR ? sqlite3_system_errno(handle) : 0;
  fail<RunError>("{}: {}{}", path, sqlite3_errstr(code), cause ? format(" ({})", std::strerror(cause)) : "");
}

[[noreturn]] void fail_with(sqlite3* handle) { fail_with(handle, sqlite3_db_filename(handle, "main")); }

void check(sqlite3_stmt* statement, int code) {
  if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE) fail_with(sqlite3_db_handle(statement));
}

int wait_for_lock(void* state, int attempt) {
  Patience& patience = *static_cast<Patience*>(state);
  if (attempt == 0) patience = {};
  return patience.wait();
}

}  // namespace

Query::~Query() { sqlite3_reset(statement_); }

Query& Query::bind(int position, const std::string& text) {
  check(statement_, sqlite3_bind_text64(statement_, position + 1, text.data(), text.size(), SQLITE_TRANSIENT,
                                        SQLITE_UTF8));
  return *this;
}

Query& Query::bind(int position, int64_t number) {
  check(statement_, sqlite3_bind_int64(statement_, position + 1, number));
  return *this;
}

Query& Query::bind(int position, double number) {
  check(statement_, sqlite3_bind_double(statement_, position + 1, number));
  return *this;
}

bool Query::step() {
  const int code = sqlite3_step(statement_);
  check(statement_, code);
  return code == SQLITE_ROW;
}

void Query::expect_type(int column, int type) const {
  if (sqlite3_column_type(statement_, column) == type) return;
  fail<Damaged>("a value of {} has the wrong type", sqlite3_column_name(statement_, column));
}

std::string Query::text(int column) const {
  expect_type(column, SQLITE_TEXT);
  const unsigned char* first = sqlite3_column_text(statement_, column);
  return {first, first + sqlite3_column_bytes(statement_, column)};
}

int64_t Query::integer(int column) const {
  expect_type(column, SQLITE_INTEGER);
  return sqlite3_column_int64(statement_, column);
}

double Query::real(int column) const {
  expect_type(column, SQLITE_FLOAT);
  return sqlite3_column_double(statement_, column);
}

Connection::Connection(const std::string& path, Access access) : handle_(nullptr, sqlite3_close) {
  constexpr std::array flags = {SQLITE_OPEN_READONLY, SQLITE_OPEN_READWRITE,
                                SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE};
  sqlite3* handle = nullptr;
  // A relative name could be taken for a URI, or for ":memory:".
  const int code = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &handle, flags[access], nullptr);
  handle_.reset(handle);
  if (code != SQLITE_OK) fail_with(handle, path.c_str());
  sqlite3_busy_handler(handle, wait_for_lock, &patience_);
  // The file may be a stranger's: nothing in it is run.
  for (const int feature :
       {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
    sqlite3_db_config(handle, feature, 0, nullptr);
  }
  run("PRAGMA cell_size_check = ON");
}

Query Connection::query(const std::string& sql) {
  auto found = statements_.find(sql);
  if (found == statements_.end()) {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK)
      fail_with(handle_.get());
    found = statements_.try_emplace(sql, statement, sqlite3_finalize).first;
  }
  return Query(found->second.get());
}

int64_t Connection::integer(const std::string& sql) {
  Query result = query(sql);
  result.step();
  return result.integer(0);
}

}  // namespace ferrule::database
