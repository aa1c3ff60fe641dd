CREATE TABLE errors_by_minute (page text, start timestamptz, "end" timestamptz, errors integer);
