//! How S3 and the stores that imitate it really behave: regions, clocks, certificates, payers and encodings.
