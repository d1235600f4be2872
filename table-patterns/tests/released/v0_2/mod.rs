//! Release 0.2, commit 0c70bf6. Each file is named after its page, and its place on that page.

still_in_the_manual! {
    readme, collections_1, collections_2, queries, changing_your_model, operations, own_patterns,
    audit_log, audit_trail, erasing, feed, data_series, indexes, stats, expiry, azure, large_values,
    plain_tables, transactions, testing, wide_rows,
}
