"""Prints the ten most frequent words of a text file. Nothing in it knows of Croupier.

Usage: spark-submit [OPTION]... word_count.py FILE
"""

import sys

from pyspark.sql import SparkSession

with SparkSession.builder.appName("word count").getOrCreate() as spark:
    words = spark.read.text(sys.argv[1]).selectExpr("explode(split(lower(value), '[^a-z]+')) AS word")
    words.where("word != ''").groupBy("word").count().orderBy("count", "word", ascending=False).show(10)
