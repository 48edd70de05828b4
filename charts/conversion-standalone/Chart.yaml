apiVersion: v2
name: conversion-standalone
description: Serves the conversion rules that some CRDs carry in an annotation. Made to be a dependency of their chart.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
