// Runs a shop's queries on an SQLite database in memory. subjects.py has its commands.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sqlite3.h"

// walk_sqlite.py starts here.
sqlite3* shop;

static const char* const schema =
    "CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city INT, balance REAL);"
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT, total REAL, note TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 49999)"
    "  INSERT INTO customers SELECT i, 'customer-' || i, i * 31 % 2000, 0 FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 249999)"
    "  INSERT INTO orders SELECT i, i * 7919 % 50000, i % 977 * 0.37, printf('%x', i * i) FROM n;"
    "CREATE INDEX by_name ON customers(name);"
    "CREATE INDEX by_city ON customers(city);"
    "CREATE INDEX by_customer ON orders(customer);";

static const char* const queries[] = {
    "SELECT balance FROM customers WHERE name = 'customer-' || ?1",
    "SELECT id, total FROM orders WHERE customer = ?1 ORDER BY total DESC LIMIT 3",
    "SELECT count(*), sum(total) FROM customers JOIN orders ON customer = customers.id"
    "  WHERE city = ?1 % 2000",
    "SELECT max(total) FROM orders WHERE id BETWEEN ?1 * 5 AND ?1 * 5 + 200 AND note LIKE '%a%'",
    "UPDATE customers SET balance = balance + 1.5 WHERE id = ?1",
};
enum { query_count = sizeof queries / sizeof *queries };

static void check(int status) {
  if (status == SQLITE_OK) return;
  fprintf(stderr, "%s\n", sqlite3_errmsg(shop));
  exit(1);
}

static long milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void work(sqlite3_stmt** statements, long duration) {
  const long end = milliseconds() + duration;
  do {
    for (int query = 0; query < query_count; ++query) {
      check(sqlite3_bind_int(statements[query], 1, rand() % 50000));
      while (sqlite3_step(statements[query]) == SQLITE_ROW) {
        sqlite3_column_double(statements[query], 0);
      }
      check(sqlite3_reset(statements[query]));
    }
  } while (milliseconds() < end);
}

int main(void) {
  sqlite3_stmt* statements[query_count];
  check(sqlite3_open(":memory:", &shop));
  check(sqlite3_exec(shop, schema, NULL, NULL, NULL));
  for (int query = 0; query < query_count; ++query) {
    check(sqlite3_prepare_v2(shop, queries[query], -1, &statements[query], NULL));
  }
  long duration = 100;
  do {
    work(statements, duration);
    puts("done");
    fflush(stdout);
  } while (scanf(" work %ld", &duration) == 1);
}
